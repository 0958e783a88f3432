import { isWrite, type Step } from "../../core/shapes.js";
import type { Task } from "../../memory/task.js";
import type { StepBuilder } from "./builder.js";
import type { Errand } from "./reroute.js";
import { type Replacement, redirect, rewire, successors } from "./rewire.js";
import { readersOf, referencesTo, type StandIn, standInFor } from "./stand-in.js";

export interface Mended {
  /** The goal's new agenda. */
  steps: Step[];
  replacements: Map<string, Replacement>;
  /** The goal's failed steps that have no stand-in. */
  leaves: string[];
}

/** Whether the goal's steps that wait for `task` can all read its replacement. */
function fits(errand: Errand, task: Task, replacement: Replacement): boolean {
  const { id } = task.step;
  const canRead = (waiter: Task): boolean => {
    if (waiter.step.forEach) return rewire(waiter.step, new Map([[id, replacement]])) !== undefined;
    if (successors(replacement).length === 0 && waiter.step.after?.includes(id)) return false;
    return referencesTo(id, waiter).every(({ path }) => redirect(replacement, path));
  };
  return readersOf(errand, task).every((waiter) => waiter.step.goal !== errand.goal.id || canRead(waiter));
}

/** The step of an earlier detour that `task` was only added to feed. The two may be replaced together. */
function fedBy({ ledger, goal }: Errand, task: Task): Task | undefined {
  const { id, goal: owner } = task.step;
  if (owner !== goal.id || !task.added || isWrite(task.effect) || ledger.goal(owner).resultStep === id)
    return undefined;
  const [next, ...others] = ledger.waitersOf(task);
  return others.length === 0 && next?.added && next.step.goal === owner ? next : undefined;
}

/** A stand-in for the last of `line`, which starts at `lost`. */
async function replace(
  errand: Errand,
  builder: StepBuilder,
  lost: Task,
): Promise<{ line: Task[]; standIn: StandIn } | undefined> {
  const line: Task[] = [];
  for (let task: Task | undefined = lost; task; task = fedBy(errand, task)) {
    line.push(task);
    const standIn = await standInFor(errand, builder, task);
    if (standIn && fits(errand, task, standIn.replacement)) return { line, standIn };
  }
  return undefined;
}

/** Replaces each lost step by the cheapest calls that provide the same facts, and keeps the rest of the plan. */
export async function mend(errand: Errand, builder: StepBuilder): Promise<Mended | undefined> {
  const [agenda, lost] = [new Set(errand.agenda), new Set(errand.lost)];
  const standIns = new Map<Task, Step[]>();
  const replacements = new Map<string, Replacement>();
  const leaves: string[] = [];
  for (const task of lost) {
    const found = await replace(errand, builder, task);
    if (!found && !agenda.has(task)) return undefined;
    if (!found) {
      leaves.push(task.step.id);
      continue;
    }
    const last = found.line.at(-1) as Task;
    for (const one of found.line) standIns.set(one, one === last ? found.standIn.steps : []);
    replacements.set(last.step.id, found.standIn.replacement);
  }
  const steps = [...errand.lost.filter((task) => !agenda.has(task)), ...agenda].flatMap(
    (task) => standIns.get(task) ?? (lost.has(task) ? [] : [rewire(task.step, replacements) as Step]),
  );
  return standIns.size > 0 ? { steps: [...new Set(steps)], replacements, leaves } : undefined;
}
