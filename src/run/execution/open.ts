import { isWrite } from "../../core/shapes.js";
import { expand } from "../../memory/expand.js";
import type { Ledger } from "../../memory/ledger.js";
import type { GoalState, Task } from "../../memory/task.js";
import { downstreamOf } from "../../memory/trouble.js";
import { canAskPerson } from "../recovery/retry.js";
import { skipWithDependants } from "../skip.js";
import type { Visit } from "../visit.js";

/** Why the task is of no more use to its goal. A write that must not happen is skipped whoever else waits for it. */
function whyPointless(
  ledger: Ledger,
  { goal, denied, gaveUpBecause, undoFailed }: GoalState,
  task: Task,
): string | undefined {
  const writes = isWrite(task.effect);
  if (writes && task.added && undoFailed) return "the write that it replaces could not be undone";
  const onlyForItsGoal = (): boolean =>
    downstreamOf(ledger, [task]).every(({ step }) => step.goal === goal.id);
  if (denied) return writes || onlyForItsGoal() ? "a call of its goal was rejected" : undefined;
  const inVain = writes && goal.atomic && gaveUpBecause && onlyForItsGoal();
  return inVain ? "its goal is atomic and can no longer be achieved" : undefined;
}

/** A step none of whose calls was sent has not started, so its goal's failure holds it and a detour may replace it. */
export function mustWaitAgain(ledger: Ledger, task: Task): boolean {
  if (ledger.goal(task.step.goal).holds.size === 0) return false;
  return [...task.calls.values()].every(
    ({ state, attempts }) => attempts === 0 && (state === "ready" || state === "reviewing"),
  );
}

/** Turns a task whose inputs are ready into calls. Returns false if it is held, skipped, or has slipped. */
export function openTask(visit: Visit, task: Task): boolean {
  const { ledger } = visit;
  const goal = ledger.goal(task.step.goal);
  if (isWrite(task.effect) && goal.holds.size > 0) return false;
  const pointless = whyPointless(ledger, goal, task);
  if (pointless) {
    skipWithDependants(visit, task, pointless);
    return false;
  }
  if (isWrite(task.effect)) {
    const onDefault = ledger.inputsOf(task).find((input) => input.onDefault);
    if (onDefault && !canAskPerson(visit, task)) {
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
