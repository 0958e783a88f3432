import { isWrite } from "../core/shapes.js";
import { expand } from "../memory/expand.js";
import type { Task } from "../memory/task.js";
import { skipWithDependants } from "./skip.js";
import type { Visit } from "./visit.js";

/** Turns a task whose inputs are ready into calls. Returns false if it is held, skipped, or has slipped. */
export function openTask(visit: Visit, task: Task): boolean {
  const { ledger } = visit;
  if (isWrite(task.effect)) {
    if (ledger.goal(task.step.goal).holds.size > 0) return false;
    const onDefault = ledger.inputsOf(task).find((input) => input.onDefault);
    if (onDefault) {
      skipWithDependants(visit, task, `it writes, and "${onDefault.step.id}" rests on a default`);
      return false;
    }
  }
  const calls = expand(ledger, task);
  if (Array.isArray(calls)) {
    visit.record({ type: "open", task: task.number });
    return true;
  }
  const { root, text } = calls.unresolved;
  if (ledger.current.get(root)?.status === "defaulted") {
    skipWithDependants(visit, task, `${text} is not in the default for "${root}"`);
  } else visit.record({ type: "slip", task: task.number, reference: text });
  return false;
}
