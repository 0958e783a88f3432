import { isWrite } from "../core/shapes.js";
import type { Ledger } from "../memory/ledger.js";
import { type GoalState, isInDoubt, isUnfinished, sentCalls, type Task } from "../memory/task.js";
import type { Knowledge } from "./seam.js";

/** A goal's steps that have changed the world and stand. */
export function finishedWrites(goal: GoalState): Task[] {
  return goal.tasks.filter(
    (task) => isWrite(task.effect) && sentCalls(task).some(({ undo }) => undo === undefined),
  );
}

export function hasDoubt(goal: GoalState): boolean {
  return goal.tasks.some(isInDoubt);
}

/** A goal outside `leaving` that rests on the task's result, however indirectly. */
export function otherUser(
  ledger: Ledger,
  task: Task,
  leaving: ReadonlySet<GoalState>,
): GoalState | undefined {
  const reached = new Set([task]);
  for (const { step } of reached) {
    const readers = [...(ledger.resultOf.get(step.id) ?? [])].filter(
      ({ resultStep }) => resultStep === step.id,
    );
    const user = [ledger.goal(step.goal), ...readers].find((goal) => !leaving.has(goal));
    if (user) return user;
    for (const next of ledger.dependants.get(step.id) ?? []) {
      const willRun = isUnfinished(next) && !ledger.halted;
      if (willRun || next.result || isInDoubt(next) || sentCalls(next).length > 0) reached.add(next);
    }
  }
  return undefined;
}

/** The tasks that a detour's `undo` names, and why any of them cannot be undone. */
export function vetUndo(
  known: Knowledge,
  goal: GoalState,
  ids: readonly string[],
): { tasks: Task[]; problems: string[] } {
  const writes = finishedWrites(goal);
  const tasks: Task[] = [];
  const problems = [...new Set(ids)].flatMap((id) => {
    const task = writes.findLast(({ step }) => step.id === id);
    const start = `"${id}" cannot be undone:`;
    if (!task) return [`${start} it is no finished write of this goal.`];
    if (!known.toolbox.get(task.step.tool)?.traits.undo) return [`${start} its tool has no undo.`];
    if (hasDoubt(goal)) return [`${start} another call of this goal is in doubt.`];
    const user = otherUser(known.ledger, task, new Set([goal]));
    if (user) return [`${start} goal "${user.goal.id}" uses it.`];
    tasks.push(task);
    return [];
  });
  return { tasks, problems };
}
