import { canonical } from "../../core/json.js";
import { isWrite } from "../../core/shapes.js";
import type { TaskSpec } from "../../memory/entries.js";
import type { Ledger } from "../../memory/ledger.js";
import { isUnstarted, type Task } from "../../memory/task.js";
import { isTask, nameOf, type Spec } from "./graph.js";

/** A step that becomes a `forEach` makes more calls than the one that was planned. */
const kindOf = ({ step }: Spec): string => `${step.forEach ? "each" : "one"} ${step.tool}`;

/** Marks the new steps that stand for no unstarted one: matched by id and tool first, then by tool alone. */
export function markAdded(ledger: Ledger, before: readonly Task[], specs: readonly Spec[]): TaskSpec[] {
  const spare = new Set(before.filter(isUnstarted));
  const unmatched = specs.filter((spec) => {
    const task = ledger.current.get(spec.step.id);
    return !(task && kindOf(task) === kindOf(spec) && spare.delete(task));
  });
  const spareKinds = new Map<string, number>();
  for (const task of spare) spareKinds.set(kindOf(task), (spareKinds.get(kindOf(task)) ?? 0) + 1);
  return unmatched.filter((spec) => {
    const left = spareKinds.get(kindOf(spec)) ?? 0;
    spareKinds.set(kindOf(spec), left - 1);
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

/** The same step with the same arguments, whatever its tool. */
function isSameJob({ step: old }: Spec, { step }: Spec): boolean {
  return (
    old.id === step.id && Object.keys(old.args).length > 0 && canonical(old.args) === canonical(step.args)
  );
}

/** A goal with fewer writes, or with no new tool for one that is gone, delivers less: an apology is not a refund. */
export function writeLosses(before: readonly Task[], agenda: readonly Spec[]): string[] {
  const was = before.filter(({ effect }) => isWrite(effect));
  const is = agenda.filter(({ effect }) => isWrite(effect));
  const had = new Set(was.map(({ step }) => step.tool));
  const has = new Set(is.map(({ step }) => step.tool));
  const bringsNewTool = [...has].some((tool) => !had.has(tool));
  const isDropped = (old: Task): boolean =>
    !has.has(old.step.tool) && !is.some((heir) => isSameJob(old, heir));
  if (is.length >= was.length && (bringsNewTool || !was.some(isDropped))) return [];
  const stays = new Set(is.map(nameOf));
  const gone = was.filter((old) => !stays.has(nameOf(old))).map(({ step }) => `"${step.id}"`);
  return [`no write takes the place of ${gone.join(", ")}`];
}
