import type { Verdict } from "../../memory/entries.js";
import type { Ledger } from "../../memory/ledger.js";
import { isUnfinished, isWriteInDoubt, type Task } from "../../memory/task.js";
import { type Trouble, upstreamOf } from "../../memory/trouble.js";
import type { BestEffort } from "../../planner/best-effort.js";

interface Standing {
  doomed: BestEffort["doomed"];
  /** Some goal has a write in doubt or a rejected call. Without one, the walk through the inputs is spared. */
  anyStopped: boolean;
  maxDetours: number;
}

/** The steps whose failure the goal's trouble may come from. */
function causesOf(ledger: Ledger, { goal, lost }: Trouble, { doomed, anyStopped }: Standing): Task[] {
  const direct = lost.flatMap((task) => (task.cause ?? doomed.get(task))?.task ?? []);
  if (!anyStopped) return direct;
  // The goal that a failed input belongs to may not have had its turn yet.
  const source = ledger.resultTask(goal);
  const own = [...goal.agenda.filter(isUnfinished), ...(source ? [source] : [])];
  return [...direct, ...[...own, ...upstreamOf(ledger, own)].filter(({ failure }) => failure)];
}

/** Why the goal may not detour at all. */
export function barred(ledger: Ledger, trouble: Trouble, standing: Standing): Verdict | undefined {
  const { goal, failure } = trouble;
  const causes = causesOf(ledger, trouble, standing);
  if (goal.inDoubt || causes.some(isWriteInDoubt)) {
    return { why: "a write may have happened, so no detour is safe", inDoubt: true };
  }
  if (causes.some((task) => task.failure?.fault.kind === "denied")) return { why: "the call was denied" };
  if (goal.abandoned) return { why: "the goal was abandoned" };
  if (!failure) return { why: "a step that it needs was left out of the plan" };
  if (goal.detours < standing.maxDetours) return undefined;
  return { why: `it has taken ${goal.detours} detours, which is limits.maxDetours` };
}
