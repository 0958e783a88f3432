import { isWrite } from "../../core/shapes.js";
import type { TaskSpec } from "../../memory/entries.js";
import type { Ledger } from "../../memory/ledger.js";
import { isUnstarted, type Task } from "../../memory/task.js";
import { isTask } from "./graph.js";

type Spec = TaskSpec | Task;

/** Marks the new steps that stand for no unstarted one: matched by id and tool first, then by tool alone. */
export function markAdded(ledger: Ledger, before: readonly Task[], specs: readonly Spec[]): TaskSpec[] {
  const spare = new Set(before.filter(isUnstarted));
  const unmatched = specs.filter(({ step }) => {
    const task = ledger.current.get(step.id);
    return !(task?.step.tool === step.tool && spare.delete(task));
  });
  const spareTools = new Map<string, number>();
  for (const { step } of spare) spareTools.set(step.tool, (spareTools.get(step.tool) ?? 0) + 1);
  return unmatched.filter((spec) => {
    const left = spareTools.get(spec.step.tool) ?? 0;
    spareTools.set(spec.step.tool, left - 1);
    if (left > 0 || isTask(spec)) return false;
    spec.added = true;
    return true;
  });
}

/** Failed steps that stay open keep their place among the steps that were listed around them. */
export function withLeft(before: readonly Task[], own: readonly Spec[], left: readonly Task[]): Spec[] {
  const agenda = [...own];
  for (const task of left) {
    const later = new Set(before.slice(before.indexOf(task) + 1).map(({ step }) => step.id));
    const at = agenda.findIndex(({ step }) => later.has(step.id));
    agenda.splice(at < 0 ? agenda.length : at, 0, task);
  }
  return agenda;
}

/** A goal with fewer writes than it had delivers less: an apology is not a refund. */
export function writeLosses(before: readonly Task[], agenda: readonly Spec[]): string[] {
  const [was, is] = [before, agenda].map((list) => list.filter(({ effect }) => isWrite(effect))) as [
    Spec[],
    Spec[],
  ];
  if (is.length >= was.length) return [];
  const stays = new Set(is.map(({ step }) => `${step.id} ${step.tool}`));
  const gone = was
    .filter(({ step }) => !stays.has(`${step.id} ${step.tool}`))
    .map(({ step }) => `"${step.id}"`);
  return [`it has fewer writes than the steps that it replaces (${gone.join(", ")})`];
}
