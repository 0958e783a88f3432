import { dependenciesOf } from "../../core/references.js";
import { isWrite } from "../../core/shapes.js";
import type { TaskSpec } from "../../memory/entries.js";
import { isUnstarted } from "../../memory/task.js";
import type { Knowledge } from "../seam.js";
import { isTask, type Spec } from "./graph.js";
import { plannedRepeat } from "./repeats.js";

/**
 * Notes on a new step the newest write that it waits for. If it repeats a failed call and is listed after
 * `newWrite`, such as logging in, it is made to wait for that.
 */
function noteWrite(
  known: Knowledge,
  spec: TaskSpec,
  writes: readonly string[],
  newWrite: string | undefined,
): void {
  const { ledger } = known;
  spec.afterWrite = writes.toSorted((a, b) => ledger.finishedAt(a) - ledger.finishedAt(b) || 0).at(-1);
  if (newWrite === undefined || !plannedRepeat(known, spec)) return;
  spec.step = { ...spec.step, after: [...new Set([...(spec.step.after ?? []), newWrite])] };
  spec.afterWrite = newWrite;
}

/** Runs the repeat check over one goal's agenda, and sets `afterWrite` on its new steps. */
export function repeatProblems(known: Knowledge, agenda: readonly Spec[]): string[] {
  const { ledger } = known;
  const newest = new Map<string, string | undefined>();
  const writeBehind = (id: string): string | undefined => {
    if (newest.has(id)) return newest.get(id);
    const task = ledger.current.get(id);
    return task?.origin && isWrite(task.effect) ? id : task?.afterWrite;
  };
  // A task that stays has been checked, unless its tool's key or quota has failed since.
  const needsCheck = (spec: Spec): boolean =>
    !isTask(spec) || (isUnstarted(spec) && ledger.history.refuted.has(spec.step.tool));
  const problems: string[] = [];
  let newWrite: string | undefined;
  for (const spec of agenda.filter(needsCheck)) {
    if (!isTask(spec)) {
      const writes = dependenciesOf(spec.step).flatMap((id) => writeBehind(id) ?? []);
      noteWrite(known, spec, writes, newWrite);
    }
    const repeat = plannedRepeat(known, isTask(spec) ? { ...spec, origin: "detour" } : spec);
    if (repeat) problems.push(`Step "${spec.step.id}" ${repeat.reason}`);
    const isNewWrite = !isTask(spec) && isWrite(spec.effect) && (spec.added || spec.origin === "plan");
    if (isNewWrite && !repeat) newWrite = spec.step.id;
    newest.set(spec.step.id, isNewWrite ? spec.step.id : spec.afterWrite);
  }
  return problems;
}
