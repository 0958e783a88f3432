import { canonical, type Json, mapStrings } from "../../core/json.js";
import { mapReferences, type Reference, referencesOf } from "../../core/references.js";
import type { Step } from "../../core/shapes.js";
import type { Ledger } from "../../memory/ledger.js";
import { addedBy, type TakenDetour, type Task } from "../../memory/task.js";
import { argumentSetOf, type Wiring } from "./recipe.js";
import { Tracer, Untraceable } from "./tracer.js";

/** A step with its references blanked, to see whether two differ in anything else. */
function skeleton({ tool, args, forEach }: Step): string {
  return canonical([
    tool,
    mapStrings([args, forEach ?? null] as Json, (text) => mapReferences(text, () => "{{}}")),
  ]);
}

/** How the detour moved the references that the kept steps made to the failed one. */
function movedReferences(
  tracer: Tracer,
  failed: Task,
  before: readonly Task[],
  kept: readonly Task[],
  added: readonly Task[],
): Wiring["moved"] {
  if (before.length !== kept.length) throw new Untraceable();
  const sorted = (step: Step): Reference[] =>
    referencesOf({ ...step, args: JSON.parse(canonical(step.args)) });
  return before.flatMap(({ step: old }, at) => {
    const { step } = kept.find((task) => task.step.id === old.id) ?? (kept[at] as Task);
    if (skeleton(old) !== skeleton(step)) throw new Untraceable();
    const now = sorted(step);
    return sorted(old).flatMap(({ root, path }, index) => {
      const to = now[index] as Reference;
      const target = tracer.indexOf(to.root);
      const readsAdded = target >= 0;
      if (readsAdded !== (root === failed.step.id)) throw new Untraceable();
      if (!readsAdded) return [];
      const was = tracer.path(path);
      return { was, step: target, path: tracer.pathIn(added[target]?.result?.value, to.path) };
    });
  });
}

/** A taken detour as wiring alone; nothing if a part of it cannot be traced to inputs or results. */
export function trace(
  ledger: Ledger,
  taken: TakenDetour,
  isName: (key: string) => boolean,
  declares: (tool: string, argument: string) => boolean,
): Wiring | undefined {
  const { before, after, special } = taken;
  const failed = taken.failure.task;
  const added = addedBy(taken);
  const others = before.filter((task) => task !== failed);
  if (special || added.length === 0 || !before.includes(failed)) return undefined;
  const tracer = new Tracer(ledger, failed, added, isName);
  try {
    const steps = added.map(({ step }): Wiring["steps"][number] => ({
      tool: step.tool,
      args: tracer.fields(step.args, (name) => declares(step.tool, name) || isName(name)),
      after: (step.after ?? []).map((id) => tracer.indexOf(id)).filter((at) => at >= 0),
      effect: step.effect,
      forEach:
        (step.forEach && (step.forEach === failed.step.forEach ? "same" : tracer.wire(step.forEach, ""))) ||
        undefined,
    }));
    const moved = movedReferences(
      tracer,
      failed,
      others,
      after.filter((task) => !added.includes(task)),
      added,
    );
    const reused = tracer.indexOf(failed.step.id);
    const heir = reused >= 0 ? reused : (moved.at(-1)?.step ?? added.length - 1);
    const inPlace = moved.every(({ was, step, path }) => step === heir && canonical(was) === canonical(path));
    return { steps, heir, moved, inPlace, inputs: argumentSetOf(failed.step) };
  } catch (error) {
    if (error instanceof Untraceable) return undefined;
    throw error;
  }
}
