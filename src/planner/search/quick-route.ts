import TinyQueue from "tinyqueue";
import { type Edge, type Graph, sizeOf } from "./graph.js";
import { tidyRoute } from "./tidy.js";
import type { Pausable, Work } from "./work.js";

type PriceOf = (edge: Edge) => number;

/**
 * Takes each fact from its cheapest supplier. That finds a route whenever there is one, but may miss a
 * saving that comes from sharing a move.
 */
export function* quickRoute(
  graph: Graph,
  work: Work,
  priceOf: PriceOf = ({ cost }) => cost,
): Pausable<Edge[] | undefined> {
  yield* chooseSuppliers(graph, work, priceOf);
  if (!graph.goal.supplier) return undefined;
  const route = new Set([graph.finish]);
  for (const edge of route) {
    for (const { supplier } of edge.needs) if (supplier) route.add(supplier);
    if (work.spend(sizeOf(edge))) yield;
  }
  return yield* tidyRoute(graph, route, work);
}

/** Dijkstra's algorithm, where a move is as far away as the sum of its needs. */
function* chooseSuppliers(graph: Graph, work: Work, priceOf: PriceOf): Pausable<void> {
  const ready = new TinyQueue<Edge>([], cheaperThenShorterThenEarlier);
  for (const fact of graph.facts) {
    fact.supplier = undefined;
    fact.favourite = undefined;
  }
  for (const edge of graph.edges) {
    edge.waiting = edge.needs.length;
    edge.total = priceOf(edge);
    edge.steps = 1;
  }

  function meetNeed(edge: Edge, total: number, steps: number): void {
    edge.total += total;
    edge.steps += steps;
    if (--edge.waiting === 0 && !edge.banned && becomesFavourite(edge)) ready.push(edge);
  }

  for (const edge of graph.start.consumers) meetNeed(edge, 0, 0);
  for (let edge = ready.pop(); edge; edge = ready.pop()) {
    for (const fact of edge.provides) {
      if (fact.supplier) continue;
      fact.supplier = edge;
      for (const consumer of fact.consumers) meetNeed(consumer, edge.total, edge.steps);
    }
    if (work.spend(2 * sizeOf(edge))) yield;
  }
}

/** An edge that is no fact's favourite would supply nothing, so it need not be queued. */
function becomesFavourite(edge: Edge): boolean {
  let becomes = false;
  for (const fact of edge.provides) {
    if (fact.supplier || (fact.favourite && cheaperThenShorterThenEarlier(fact.favourite, edge) < 0))
      continue;
    fact.favourite = edge;
    becomes = true;
  }
  return becomes;
}

function cheaperThenShorterThenEarlier(a: Edge, b: Edge): number {
  return a.total - b.total || a.steps - b.steps || a.index - b.index;
}
