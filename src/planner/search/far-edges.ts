import TinyQueue from "tinyqueue";
import { costOf, type Edge, type Fact, type Graph, sizeOf } from "./graph.js";
import { measureDistances } from "./landmarks.js";
import { narrow } from "./narrow.js";
import type { Pausable, Work } from "./work.js";

/** Far above the rounding error of any sum here. */
const TOLERANCE = 1 + 1e-9;

/** For each edge, the least that the edges after it cost on a way to the goal. Dijkstra's algorithm, backwards. */
function* costsOnward({ goal }: Graph, work: Work): Pausable<Map<Edge, number>> {
  const onward = new Map<Edge, number>();
  const reached = new Set<Fact>();
  const queue = new TinyQueue([{ fact: goal, cost: 0 }], (a, b) => a.cost - b.cost);
  for (let next = queue.pop(); next; next = queue.pop()) {
    if (reached.has(next.fact)) continue;
    reached.add(next.fact);
    for (const edge of next.fact.providers) {
      if (onward.has(edge)) continue;
      onward.set(edge, next.cost);
      for (const fact of edge.needs) queue.push({ fact, cost: next.cost + edge.cost });
      if (work.spend(sizeOf(edge))) yield;
    }
  }
  return onward;
}

/** Removes the edges through which every route costs more than `route`. In a large catalogue that is most. */
export function* dropFarEdges(graph: Graph, route: readonly Edge[], work: Work): Pausable<void> {
  for (const edge of graph.edges) edge.unclaimed = edge.cost;
  yield* measureDistances(graph, work);
  const onward = yield* costsOnward(graph, work);
  const most = costOf(route) * TOLERANCE;
  yield* narrow(graph, (edge) => edge.distance + (onward.get(edge) ?? Infinity) <= most, work);
}
