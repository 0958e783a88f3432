import { type GoalState, isDead, isUnfinished, type Task } from "../memory/task.js";
import { knowledgeOf } from "./route/facts.js";
import type { Knowledge } from "./seam.js";

/** The step that a revision leaves as the goal's last. Tasks from `firstNew` on came with the revision. */
function lastStep(
  { ledger }: Knowledge,
  goal: GoalState,
  firstNew: number,
  byDetour: boolean,
): Task | undefined {
  const before = ledger.current.get(goal.resultStep ?? "");
  const builtOn = goal.agenda.some(
    (task) => task.number >= firstNew && task.dependencies.includes(goal.resultStep ?? ""),
  );
  // A detour for an earlier step does not move the result, and nor does the correction of a slip.
  const stays = byDetour
    ? before?.status === "done" || before?.failure?.open
    : before && isUnfinished(before);
  return stays && !builtOn ? before : (goal.agenda.at(-1) ?? before);
}

/** The id of the step that yields the goal's result, as the plan stands. */
export function resultStepOf(
  known: Knowledge,
  goal: GoalState,
  firstNew: number,
  byDetour: boolean,
): string | undefined {
  const { wants } = goal.goal;
  const last = lastStep(known, goal, firstNew, byDetour);
  if (wants === undefined) return last?.step.id;
  const provides = ({ step }: Task): Record<string, string> =>
    known.toolbox.get(step.tool)?.info.provides ?? {};
  const own = goal.tasks.findLast(
    (task) => Object.hasOwn(provides(task), wants) && !isDead(task) && !(task.failure?.mended ?? false),
  );
  if (own) return own.step.id;
  // A tool that declares no facts is taken at the plan's word.
  if (last && !isDead(last) && Object.keys(provides(last)).length === 0) return last.step.id;
  const guarded = goal.agenda.length > 0 ? [wants] : [];
  return knowledgeOf(known, { goal: goal.goal, ownPending: true, guarded }).facts.get(wants)?.step;
}
