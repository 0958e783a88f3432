import { addTo } from "../../core/lists.js";
import type { Move } from "./graph.js";

interface Blocked {
  move: Move;
  waiting: number;
}

/** Every fact that can be had from `known`, including those. Linear time. */
export function reachable(moves: readonly Move[], known: Iterable<string>): Set<string> {
  const facts = new Set(known);
  const blockedBy = new Map<string, Blocked[]>();
  for (const move of moves) {
    let blocked: Blocked | undefined;
    for (const need of move.needs) {
      if (facts.has(need)) continue;
      blocked ??= { move, waiting: 0 };
      blocked.waiting += 1;
      addTo(blockedBy, need, blocked);
    }
    if (!blocked) for (const fact of move.provides) facts.add(fact);
  }
  // A set's iterator also visits what is added on the way, so the set is its own queue.
  for (const fact of facts) {
    for (const blocked of blockedBy.get(fact) ?? []) {
      if (--blocked.waiting === 0) for (const provided of blocked.move.provides) facts.add(provided);
    }
  }
  return facts;
}
