import { wholeReference } from "../../core/references.js";
import { isWrite } from "../../core/shapes.js";
import type { TaskSpec } from "../../memory/entries.js";
import { elementsOf } from "../../memory/expand.js";
import type { Ledger } from "../../memory/ledger.js";
import { failedCalls, type Task } from "../../memory/task.js";

/**
 * Links a detour's new steps to a failed `forEach` task, so that they run on its failed elements only.
 * Those that iterate over the same array cover it, and so do those that iterate over one of them. The one
 * that takes over its id, or else the last, is its heir. Returns whether there is an heir.
 */
function cover(failed: Task, added: readonly TaskSpec[]): boolean {
  const sameArray = (spec: TaskSpec): boolean =>
    spec.step.forEach?.replace(/\s/g, "") === failed.step.forEach?.replace(/\s/g, "");
  const line = new Map<string, TaskSpec>();
  for (const spec of added.filter(({ covers }) => covers === undefined)) {
    const over = wholeReference(spec.step.forEach);
    if (!over || !(sameArray(spec) || (over.path.length === 0 && line.has(over.root)))) continue;
    line.set(spec.step.id, spec);
    if (spec.step.id === failed.step.id) break;
  }
  for (const spec of line.values()) spec.covers = failed.number;
  const heir = [...line.values()].at(-1);
  if (heir) heir.heir = true;
  return heir !== undefined;
}

export function hasFinishedElements(ledger: Ledger, task: Task): boolean {
  return task.step.forEach !== undefined && elementsOf(ledger, task).length > 0;
}

/** Links a detour to the failed `forEach` steps, and says which elements it would lose, redo or leave out. */
export function coverAll(
  ledger: Ledger,
  failed: readonly Task[],
  added: readonly TaskSpec[],
  ids: ReadonlySet<string>,
): { problems: string[]; losses: string[] } {
  const writes = added.filter(({ effect }) => effect !== "read");
  const problems: string[] = [];
  const losses: string[] = [];
  for (const task of failed.filter((one) => one.failure && one.step.forEach && !cover(one, added))) {
    const { id, forEach } = task.step;
    const some = hasFinishedElements(ledger, task);
    const redoes = isWrite(task.effect) && writes.some(({ step }) => step.forEach);
    if (some && (ids.has(id) || redoes)) {
      problems.push(
        `The finished elements of "${id}" would be lost or done again. Use "forEach": "${forEach}", and only the failed ones will run.`,
      );
    } else if (some || (isWrite(task.effect) && !redoes && writes.length < failedCalls(task).length)) {
      losses.push(`no step covers the failed elements of "${id}"`);
    }
  }
  return { problems, losses };
}
