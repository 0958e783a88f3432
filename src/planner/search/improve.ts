import { banFarEdges, dropFarEdges } from "./far-edges.js";
import { costOf, type Edge, type Graph, NO_MOVE } from "./graph.js";
import { findLandmarks, type Landmark, stakeClaim } from "./landmarks.js";
import { dropOutclassed, narrow } from "./narrow.js";
import { quickRoute } from "./quick-route.js";
import { essentialEdges } from "./tidy.js";
import type { Pausable, Work } from "./work.js";

/**
 * Each move is charged this share of the quick route's cost on top of its own, so that ties go to fewer
 * moves. It is well above rounding error and well below any difference in cost that matters.
 */
const SURCHARGE_SHARE = 2 ** -44;

/** Operations on landmarks, for each edge, between two cuts of the graph: about as many as a cut takes. */
const WORK_BETWEEN_CUTS = 40;

/** The routes that have every edge in `taken` and none outside `allowed`. */
interface Branch {
  allowed: readonly Edge[];
  taken: readonly Edge[];
  /** Found further up. They still hold here, and finding them again would be most of the work. */
  landmarks: readonly Landmark[];
}

interface Search {
  graph: Graph;
  work: Work;
  surcharge: number;
  best: Edge[];
}

/**
 * Depth-first branch and bound, straight after `quickRoute` on the same graph. Returns a cheapest route or,
 * if the work runs out, the best one so far.
 */
export function* improveRoute(graph: Graph, quick: Edge[], work: Work): Pausable<Edge[]> {
  const cost = costOf(quick);
  if (!Number.isFinite(cost) || quick.every(hasNoRival)) return quick;
  const surcharge = (cost || 1) * SURCHARGE_SHARE;
  yield* dropFarEdges(graph, quick, work);
  yield* dropOutclassed(graph, work);
  const essential = yield* essentialEdges(graph, (fact) => fact.providers, work);
  if (quick.every((edge) => essential.has(edge))) return quick;

  const search: Search = { graph, work, surcharge, best: quick };
  const root = yield* exploreRoot(search, [...essential]);
  const stack: Iterator<Branch, void>[] = root ? [split(root)] : [];
  for (let siblings = stack.at(-1); siblings && !work.exhausted; siblings = stack.at(-1)) {
    const next = siblings.next();
    const open = next.done ? undefined : yield* explore(search, next.value);
    if (next.done) stack.pop();
    if (open) stack.push(split(open));
  }
  return search.best;
}

/**
 * `explore` for the whole graph, in stages. Each landmark can cost a sweep of the graph, and the first few
 * already rule out most of a large one, so the graph is cut down after each stage.
 */
function* exploreRoot(search: Search, taken: readonly Edge[]): Pausable<Branch | undefined> {
  const { graph, work } = search;
  let root: Branch | undefined = { allowed: graph.edges, taken, landmarks: [] };
  let allowance = WORK_BETWEEN_CUTS;
  do {
    const size = graph.edges.length;
    root = yield* explore(search, root, allowance * size);
    if (root) yield* narrow(graph, isAllowed, work);
    // A cut that gains little is not worth making as often.
    if (graph.edges.length > 0.75 * size) allowance *= 2;
  } while (root && graph.goal.distance > 0);
  return root;
}

/** Bounds a branch and tries one route in it. Returns the part of it that may still hold a better route. */
function* explore(
  search: Search,
  branch: Branch,
  allowance: number = Infinity,
): Pausable<Branch | undefined> {
  const { graph, work } = search;
  const inherited = enter(search, branch);
  if (work.spend(2 * graph.edges.length)) yield;
  const paid = chargeFor(search, branch.taken) + totalClaim(inherited);
  const found = yield* findLandmarks(graph, ceiling(search) - paid, work, allowance);
  if (!found) return undefined;
  const bound = paid + totalClaim(found);

  const route = yield* tryRoute(search, branch);
  if (route && isBetter(search, route)) search.best = route;

  const slack = ceiling(search) - bound;
  if (slack <= 0) return undefined;
  yield* banFarEdges(graph, slack, work);
  return {
    allowed: branch.allowed.filter(isAllowed),
    taken: branch.taken,
    landmarks: [...inherited, ...found].map(withoutBanned),
  };
}

/** A cheapest route tends to be among the edges that the landmarks have paid for. */
function tryRoute({ graph, work }: Search, branch: Branch): Pausable<Edge[] | undefined> {
  if (graph.goal.distance > 0) return quickRoute(graph, work, ({ unclaimed }) => unclaimed);
  for (const edge of branch.allowed) edge.banned = edge.unclaimed > 0;
  return quickRoute(graph, work);
}

/** Sets the graph up for a branch. Returns the landmarks that its taken edges do not satisfy. */
function enter({ graph, surcharge, work }: Search, branch: Branch): Landmark[] {
  for (const edge of graph.edges) edge.banned = true;
  for (const edge of branch.allowed) {
    edge.banned = false;
    edge.unclaimed = edge.cost + surcharge;
  }
  for (const edge of branch.taken) edge.unclaimed = 0;
  const unsatisfied = branch.landmarks
    .map(withoutBanned)
    .filter(({ edges }) => edges.every((edge) => edge.unclaimed > 0));
  for (const landmark of unsatisfied) stakeClaim(landmark);
  for (const { edges } of branch.landmarks) work.spent += 1 + edges.length;
  return unsatisfied;
}

/** One branch for each edge of the smallest landmark: it takes that edge and bans those tried before. */
function* split({ allowed, taken, landmarks }: Branch): Generator<Branch, void> {
  const forced = new Set(taken);
  let choices: Edge[] = [];
  for (const { edges } of landmarks) if (edges.length === 1 && edges[0]) forced.add(edges[0]);
  for (const { edges } of landmarks) {
    if (edges.some((edge) => forced.has(edge))) continue;
    if (choices.length === 0 || edges.length < choices.length) choices = edges;
  }
  if (choices.length === 0 && forced.size > taken.length) yield { allowed, taken: [...forced], landmarks };
  let untried = allowed;
  for (const choice of choices.toSorted((a, b) => a.unclaimed - b.unclaimed || a.index - b.index)) {
    yield { allowed: untried, taken: [...forced, choice], landmarks };
    untried = untried.filter((edge) => edge !== choice);
  }
}

/** What a route must be charged less than to beat the best one, with room for rounding. */
function ceiling(search: Search): number {
  return chargeFor(search, search.best) - search.surcharge / 2;
}

function isBetter(search: Search, route: readonly Edge[]): boolean {
  return chargeFor(search, route) < ceiling(search);
}

function chargeFor({ surcharge }: Search, edges: readonly Edge[]): number {
  return edges.reduce((sum, edge) => sum + edge.cost + (edge.index === NO_MOVE ? 0 : surcharge), 0);
}

function totalClaim(landmarks: readonly Landmark[]): number {
  return landmarks.reduce((sum, { claim }) => sum + claim, 0);
}

function withoutBanned({ edges, claim }: Landmark): Landmark {
  return { edges: edges.filter(isAllowed), claim };
}

function hasNoRival(edge: Edge): boolean {
  return edge.provides.every((fact) => fact.providers.length === 1);
}

function isAllowed(edge: Edge): boolean {
  return !edge.banned;
}
