import { buildGraph, type Move } from "./graph.js";
import { improveRoute } from "./improve.js";
import { quickRoute } from "./quick-route.js";
import { reachable } from "./reachable.js";
import { type Pausable, runAtOnce, runWithPauses, Work } from "./work.js";

export type { Move };
export { reachable };

/** Operations after which a route is no longer improved. Finding the first route is never cut short. */
const ROUTE_BUDGET = 2_000_000;
/** Smaller, because an explanation is worked out without pausing. */
const EXPLANATION_BUDGET = 200_000;

/**
 * The cheapest set of moves that yields all of `wanted` from `known`, in an order in which each move's needs
 * are met; undefined if there is none. No move in it is redundant. On a large, hard set it is the best route
 * found within a fixed amount of work. Rejects with the signal's reason once that is aborted.
 */
export function cheapestRoute<M extends Move>(
  moves: readonly M[],
  known: Iterable<string>,
  wanted: readonly string[],
  signal?: AbortSignal,
): Promise<M[] | undefined> {
  return runWithPauses(search(moves, new Set(known), wanted, new Work(ROUTE_BUDGET)), signal);
}

/**
 * Why `wanted` is out of reach: the fewest facts found that no move provides and that, if given, would open a
 * route. `[wanted]` if nothing provides it or it hangs only on a cycle; `[]` if it can be reached.
 */
export function missingFacts(moves: readonly Move[], known: Iterable<string>, wanted: string): string[] {
  const held = reachable(moves, known);
  if (held.has(wanted)) return [];
  const provided = new Set(moves.flatMap((move) => move.provides));
  const unprovided = new Set(moves.flatMap((move) => move.needs).filter((fact) => !provided.has(fact)));
  // When only being given a fact has a cost, the cheapest route is the one that asks for the fewest.
  const gifts = [...unprovided].map((fact): Move => ({ needs: [], provides: [fact], cost: 1 }));
  const free = moves.map(({ needs, provides }): Move => ({ needs, provides, cost: 0 }));
  const route = runAtOnce(search([...gifts, ...free], held, [wanted], new Work(EXPLANATION_BUDGET)));
  return route?.filter((move) => move.cost > 0).flatMap((gift) => gift.provides) ?? [wanted];
}

function* search<M extends Move>(
  moves: readonly M[],
  known: ReadonlySet<string>,
  wanted: readonly string[],
  work: Work,
): Pausable<M[] | undefined> {
  if (wanted.every((fact) => known.has(fact))) return [];
  const graph = yield* buildGraph(moves, known, wanted, work);
  const quick = yield* quickRoute(graph, work);
  if (!quick) return undefined;
  const route = yield* improveRoute(graph, quick, work);
  return route.map((edge) => moves[edge.index]).filter((move) => move !== undefined);
}
