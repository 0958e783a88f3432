import type { Goal } from "../../core/shapes.js";
import type { Task } from "../../memory/task.js";
import { upstreamOf } from "../../memory/trouble.js";
import type { Knowledge } from "../seam.js";
import { argumentFacts, type Facts, inputFacts, sameValue, supplierOf } from "./facts.js";

/** What some steps of a plan are about. A route that stands in for them must be about the same. */
export interface Subject {
  /** The steps, and all that they were built on. */
  tasks: Set<Task>;
  /** The goal's input facts, overruled by the values that the plan chose. */
  facts: Facts;
  /** The facts that the steps take as arguments. */
  taken: Set<string>;
  /** Facts to which the plan gives several values, or one that is not known. No route may use them. */
  unsure: Set<string>;
  /** The steps say no more than a route from the input facts would. */
  plain: boolean;
}

/** `seeds` overrule all else. */
export function subjectOf(
  known: Knowledge,
  goal: Goal,
  about: readonly Task[],
  seeds: Facts = new Map(),
): Subject {
  const input = inputFacts(known.ledger.input.facts, goal);
  const tasks = new Set([...about, ...upstreamOf(known.ledger, about)]);
  const chosen: Facts = new Map();
  const taken = new Set<string>();
  const unsure = new Set<string>();
  for (const task of tasks) {
    for (const [fact, source] of argumentFacts(known, task, goal.id)) {
      taken.add(fact);
      // A fact that one step hands to the next is the route's business, and any supplier will do.
      if (seeds.has(fact) || (!input.has(fact) && supplierOf(known, fact, source.template))) continue;
      const first = chosen.get(fact) ?? source;
      chosen.set(fact, first);
      if (source.value === undefined || !sameValue(first.value, source.value)) unsure.add(fact);
    }
  }
  const overruled = [...chosen].filter(([fact, { value }]) => !sameValue(value, input.get(fact)?.value));
  const facts: Facts = new Map([...input, ...overruled, ...seeds]);
  for (const fact of unsure) facts.delete(fact);
  return { tasks, facts, taken, unsure, plain: overruled.length + unsure.size === 0 };
}
