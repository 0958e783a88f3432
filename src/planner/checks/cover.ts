import { wholeReference } from "../../core/references.js";
import type { TaskSpec } from "../../memory/entries.js";
import { elementsOf } from "../../memory/expand.js";
import type { Ledger } from "../../memory/ledger.js";
import type { Task } from "../../memory/task.js";

/**
 * Links a detour's new steps to a failed `forEach` task, so that they run on its failed elements only.
 * Those that iterate over the same array cover it, and so do those that iterate over one of them. The one
 * that takes over its id, or else the last, is its heir. Returns whether there is an heir.
 */
export function cover(failed: Task, added: readonly TaskSpec[]): boolean {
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
