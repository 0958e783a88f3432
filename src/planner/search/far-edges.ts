import TinyQueue from "tinyqueue";
import { costOf, type Edge, type Graph, sizeOf } from "./graph.js";
import { measureDistances } from "./landmarks.js";
import { narrow } from "./narrow.js";
import type { Pausable, Work } from "./work.js";

/** Far above the rounding error of any sum here. */
const TOLERANCE = 1 + 1e-9;

/**
 * Bans the edges through which every route has `ceiling` or more unclaimed: an edge's `distance`, and the least
 * that the edges after it have on a way to the goal. Dijkstra's algorithm, backwards.
 */
export function* banFarEdges(graph: Graph, ceiling: number, work: Work): Pausable<void> {
  for (const edge of graph.edges) edge.banned = true;
  for (const fact of graph.facts) fact.settled = false;
  const queue = new TinyQueue([{ fact: graph.goal, onward: 0 }], (a, b) => a.onward - b.onward);
  for (let next = queue.pop(); next; next = queue.pop()) {
    if (next.fact.settled) continue;
    next.fact.settled = true;
    for (const edge of next.fact.providers) {
      if (!edge.banned || edge.distance + next.onward >= ceiling) continue;
      edge.banned = false;
      for (const fact of edge.needs)
        if (!fact.settled) queue.push({ fact, onward: next.onward + edge.unclaimed });
      work.spent += sizeOf(edge);
    }
    if (work.spend(1 + next.fact.providers.length)) yield;
  }
}

/** Removes the edges through which every route costs more than `route`. In a large catalogue that is most. */
export function* dropFarEdges(graph: Graph, route: readonly Edge[], work: Work): Pausable<void> {
  for (const edge of graph.edges) edge.unclaimed = edge.cost;
  yield* measureDistances(graph, work);
  yield* banFarEdges(graph, costOf(route) * TOLERANCE + Number.MIN_VALUE, work);
  yield* narrow(graph, (edge) => !edge.banned, work);
}
