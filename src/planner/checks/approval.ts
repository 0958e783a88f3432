import { isUnstarted, type Task } from "../../memory/task.js";
import type { Knowledge } from "../seam.js";
import { isTask, nameOf, type Spec } from "./graph.js";

function neededApproval({ toolbox }: Knowledge, { step, calls, approval }: Task): boolean {
  if (approval) return true;
  if (!toolbox.get(step.tool)?.traits.approval) return false;
  // Calls that were sent without it show that the tool's test let their arguments pass.
  return calls.size === 0 || [...calls.values()].some(({ approved, attempts }) => approved || attempts === 0);
}

/** The goal's steps that earlier detours and plans replaced. Their need for approval outlives them. */
export function replacedEarlier(tasks: readonly Task[]): Task[] {
  return tasks.filter(
    ({ status, failure }) =>
      status === "dropped" ||
      status === "undone" ||
      (failure && failure.state !== "open" && status !== "done"),
  );
}

/**
 * A write that replaces one that needed approval needs it too, or a detour would be a way around the person.
 * `replaceable` are the tasks that the new agenda replaces unless it keeps or restates them.
 */
export function inheritApproval(
  known: Knowledge,
  replaceable: readonly Task[],
  agenda: readonly Spec[],
): void {
  const planned = new Set(agenda.map(nameOf));
  const restated = new Set(
    replaceable.filter((task) => isUnstarted(task) && planned.has(nameOf(task))).map(nameOf),
  );
  const replaced = replaceable.filter((task) => !restated.has(nameOf(task)) && !agenda.includes(task));
  if (!replaced.some((task) => task.effect !== "read" && neededApproval(known, task))) return;
  for (const spec of agenda) {
    if (!isTask(spec) && spec.effect !== "read" && !restated.has(nameOf(spec))) spec.approval = true;
  }
}
