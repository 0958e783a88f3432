import type { Task } from "../memory/task.js";
import { downstreamOf } from "../memory/trouble.js";
import type { Visit } from "./visit.js";

/** Skips a task that did not fail but cannot run, and all that needs it. No detour could help those. */
export function skipWithDependants(visit: Visit, task: Task, why: string): void {
  const dependants = downstreamOf(visit.ledger, [task]);
  visit.record({ type: "skip", task: task.number, why });
  for (const { number } of dependants)
    visit.record({ type: "skip", task: number, why: `it needs "${task.step.id}"` });
}
