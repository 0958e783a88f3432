import TinyQueue from "tinyqueue";
import { type Edge, type Fact, type Graph, sizeOf } from "./graph.js";
import type { Pausable, Work } from "./work.js";

/** Edges of which every route has at least one. */
export interface Landmark {
  edges: Edge[];
  /** Taken from each edge's `unclaimed` cost, so that claims add up to a lower bound on any route's cost. */
  claim: number;
}

/** A queued fact, with the distance that it had then. A nearer offer may follow. */
interface Offer {
  distance: number;
  fact: Fact;
}

const nearerFirst = (a: Offer, b: Offer): number => a.distance - b.distance;

/**
 * LM-cut (Helmert and Domshlak, 2009): finds landmarks until the goal is free at the `unclaimed` costs, or
 * `allowance` operations are spent. Gives up, with undefined, once it is clear that every route has `ceiling`
 * or more unclaimed, or when the work runs out. Leaves in each edge's `distance` the least that a route
 * through it still has unclaimed.
 */
export function* findLandmarks(
  graph: Graph,
  ceiling: number,
  work: Work,
  allowance: number,
): Pausable<Landmark[] | undefined> {
  const landmarks: Landmark[] = [];
  let claimed = 0;
  yield* measureDistances(graph, work);
  const until = work.spent + allowance;
  while (claimed + graph.goal.distance < ceiling && !work.exhausted) {
    if (graph.goal.distance === 0 || work.spent > until) return landmarks;
    const edges = cutBeforeGoal(graph.goal, work);
    const landmark = {
      edges,
      claim: edges.reduce((least, edge) => Math.min(least, edge.unclaimed), Infinity),
    };
    stakeClaim(landmark);
    landmarks.push(landmark);
    claimed += landmark.claim;
    yield* shortenDistances(edges, work);
  }
  return undefined;
}

export function stakeClaim({ edges, claim }: Landmark): void {
  // Rounding can overshoot when the same claims are staked again in another order.
  for (const edge of edges) edge.unclaimed = Math.max(0, edge.unclaimed - claim);
}

/** Dijkstra's algorithm, where a move is as far away as its hardest need, which never overestimates. */
export function* measureDistances(graph: Graph, work: Work): Pausable<void> {
  for (const fact of graph.facts) fact.distance = Infinity;
  for (const edge of graph.edges) {
    edge.waiting = edge.needs.length;
    edge.hardestNeed = undefined;
    edge.distance = Infinity;
  }
  const queue = new TinyQueue<Offer>([], nearerFirst);
  offer(graph.start, 0, queue);
  for (let fact = nextToSettle(queue); fact; fact = nextToSettle(queue)) {
    let operations = fact.consumers.length;
    for (const edge of fact.consumers) {
      if (--edge.waiting === 0 && !edge.banned) operations += relax(edge, queue);
    }
    if (work.spend(operations)) yield;
  }
}

/** Visits only what the cheaper edges bring nearer, which is usually a small part of the graph. */
function* shortenDistances(cheaper: readonly Edge[], work: Work): Pausable<void> {
  const queue = new TinyQueue<Offer>([], nearerFirst);
  for (const edge of cheaper) if (work.spend(relax(edge, queue))) yield;
  for (let fact = nextToSettle(queue); fact; fact = nextToSettle(queue)) {
    let operations = fact.consumers.length;
    for (const edge of fact.consumers) if (edge.hardestNeed === fact) operations += relax(edge, queue);
    if (work.spend(operations)) yield;
  }
}

/** Passes an edge's distance on to what it provides. Returns the operations taken. */
function relax(edge: Edge, queue: TinyQueue<Offer>): number {
  let distance = -1;
  for (const need of edge.needs) {
    if (need.distance <= distance) continue;
    distance = need.distance;
    edge.hardestNeed = need;
  }
  edge.distance = distance + edge.unclaimed;
  for (const fact of edge.provides) offer(fact, edge.distance, queue);
  return sizeOf(edge);
}

function offer(fact: Fact, distance: number, queue: TinyQueue<Offer>): void {
  if (distance >= fact.distance) return;
  fact.distance = distance;
  fact.settled = false;
  queue.push({ distance, fact });
}

function nextToSettle(queue: TinyQueue<Offer>): Fact | undefined {
  let fact = queue.pop()?.fact;
  while (fact?.settled) fact = queue.pop()?.fact;
  if (fact) fact.settled = true;
  return fact;
}

/** The edges that enter the zone of facts from which free edges lead to the goal. Every route enters it. */
function cutBeforeGoal(goal: Fact, work: Work): Edge[] {
  const zone = [goal];
  const entering: Edge[] = [];
  goal.nearGoal = true;
  for (const fact of zone) {
    for (const edge of fact.providers) {
      const need = edge.hardestNeed;
      if (!need || need.nearGoal) continue;
      if (edge.unclaimed > 0) {
        entering.push(edge);
      } else {
        need.nearGoal = true;
        zone.push(need);
      }
    }
    work.spent += 1 + fact.providers.length;
  }
  const cut = new Set(entering.filter((edge) => !edge.needs.some((need) => need.nearGoal)));
  for (const fact of zone) fact.nearGoal = false;
  return [...cut];
}
