import { appended, type Edge, type Fact, type Graph, sizeOf } from "./graph.js";
import type { Pausable, Work } from "./work.js";

// Comparing every pair of edges in full would be quadratic, and one that is missed only costs time.
const MAX_RIVALS = 32;
const MAX_COMPARED_SIZE = 32;

/** Shrinks the graph to the edges that pass `keep` and lead to the goal, and to the facts that they need. */
export function* narrow(graph: Graph, keep: (edge: Edge) => boolean, work: Work): Pausable<void> {
  const facts = new Set<Fact>([graph.start, graph.goal]);
  const edges = new Set<Edge>();
  for (const fact of facts) {
    if (work.spend(1 + fact.providers.length + fact.consumers.length)) yield;
    fact.providers = only(fact.providers, keep);
    fact.consumers = [];
    for (const edge of fact.providers) {
      if (edges.has(edge)) continue;
      edges.add(edge);
      for (const need of edge.needs) facts.add(need);
    }
  }
  graph.facts = [...facts];
  graph.edges = graph.edges.filter((edge) => edges.has(edge));
  for (const edge of graph.edges) {
    edge.provides = only(edge.provides, (fact) => facts.has(fact));
    for (const need of edge.needs) need.consumers = appended(need.consumers, edge);
    if (work.spend(2 * sizeOf(edge))) yield;
  }
}

/** Removes edges that a rival can always stand in for. */
export function* dropOutclassed(graph: Graph, work: Work): Pausable<void> {
  const outclassed = new Set<Edge>();
  for (const edge of graph.edges) {
    if (sizeOf(edge) > MAX_COMPARED_SIZE) continue;
    const rivals = edge.provides[0]?.providers.slice(0, MAX_RIVALS) ?? [];
    if (rivals.some((rival) => outclasses(rival, edge, graph.start))) outclassed.add(edge);
    if (work.spend(1 + rivals.length)) yield;
  }
  if (outclassed.size > 0) yield* narrow(graph, (edge) => !outclassed.has(edge), work);
}

/** A `filter` that spares the garbage collector a copy when nothing goes. */
function only<T>(list: T[], keep: (item: T) => boolean): T[] {
  return list.every(keep) ? list : list.filter(keep);
}

function outclasses(rival: Edge, edge: Edge, start: Fact): boolean {
  return (
    (rival.cost < edge.cost || (rival.cost === edge.cost && rival.index < edge.index)) &&
    sizeOf(rival) <= MAX_COMPARED_SIZE &&
    rival.needs.every((fact) => fact === start || edge.needs.includes(fact)) &&
    edge.provides.every((fact) => rival.provides.includes(fact))
  );
}
