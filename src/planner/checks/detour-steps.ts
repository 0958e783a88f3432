import { type Detour, isWrite, type Step } from "../../core/shapes.js";
import type { TaskSpec } from "../../memory/entries.js";
import type { Ledger } from "../../memory/ledger.js";
import { isDead, isUnstarted, isWriteInDoubt, type Task } from "../../memory/task.js";
import type { Trouble } from "../../memory/trouble.js";
import type { Knowledge } from "../seam.js";
import type { Distrust } from "./distrust.js";
import { type Agendas, isTask, type Spec } from "./graph.js";
import { markAdded, withLeft } from "./replace.js";
import { duplicates, mergeInto, sameCall, unfinishedOf } from "./specs.js";

function ownerOf(ledger: Ledger, draft: Detour["steps"][number], { goal, lost }: Trouble): string {
  const task = ledger.current.get(draft.id);
  if (task && lost.includes(task)) return goal.goal.id;
  if (task?.status === "distrusted") return task.step.goal;
  return draft.goal ?? (task?.step.tool === draft.tool ? task.step.goal : goal.goal.id);
}

function idProblems(ledger: Ledger, step: Step, { goal, lost }: Trouble): string[] {
  const task = ledger.current.get(step.id);
  const start = `Step "${step.id}"`;
  if (task?.result) return [`${start} has finished and cannot be changed. Give the new step a new id.`];
  if (step.goal !== goal.goal.id) {
    if (!task || !(isUnstarted(task) || task.status === "distrusted") || task.step.goal !== step.goal) {
      return [`${start} is a new step for goal "${step.goal}", but this detour is for "${goal.goal.id}".`];
    }
    return isWrite(task.effect) && task.step.tool !== step.tool
      ? [`${start} is another goal's write. Keep its tool.`]
      : [];
  }
  if (task && isWriteInDoubt(task)) return [`${start} may have happened and cannot be replaced.`];
  const free = !task || isDead(task) || lost.includes(task) || task.step.goal === step.goal;
  return free ? [] : [`${start}: goal "${task.step.goal}" has a step with this id. Choose another.`];
}

/** The detour's steps, less those that only restate a finished one. */
export function stepsOf(ledger: Ledger, trouble: Trouble, detour: Detour): Step[] {
  return detour.steps
    .map((draft): Step => ({ ...draft, goal: ownerOf(ledger, draft, trouble), args: draft.args ?? {} }))
    .filter((step) => {
      const task = ledger.current.get(step.id);
      return !(task?.result && task.status !== "failed" && sameCall(task.step, step));
    });
}

/** The agendas of the goals that the detour changes, and the steps that it adds to them. */
export function agendasOf(
  known: Knowledge,
  goal: string,
  specs: readonly Spec[],
  left: readonly Task[],
): { agendas: Agendas; listed: Agendas; added: TaskSpec[] } {
  const ids = new Set(specs.map(({ step }) => step.id));
  const listed: Agendas = new Map([goal, ...specs.map(({ step }) => step.goal)].map((id) => [id, []]));
  for (const spec of specs) listed.get(spec.step.goal)?.push(spec);
  const agendas: Agendas = new Map();
  const added: TaskSpec[] = [];
  for (const [id, own] of listed) {
    if (id !== goal && own.every(isTask)) {
      listed.delete(id);
      continue;
    }
    const unfinished = unfinishedOf(known, id);
    const replaced = id === goal ? unfinished : unfinished.filter(({ step }) => ids.has(step.id));
    added.push(...markAdded(known.ledger, replaced, own));
    agendas.set(id, id === goal ? withLeft(unfinished, own, left) : mergeInto(unfinished, own));
  }
  return { agendas, listed: listed.set(goal, agendas.get(goal) ?? []), added };
}

/** What is wrong with the ids of a detour's steps, and with the goals that they are given to. */
export function namingProblems(
  ledger: Ledger,
  trouble: Trouble,
  steps: readonly Step[],
  { blamed, elsewhere }: Distrust,
): string[] {
  const ids = steps.map(({ id }) => id);
  const redone = new Set(elsewhere.map(({ step }) => step.id));
  const orphans = blamed.filter(({ step }) => step.goal !== trouble.goal.goal.id && !ids.includes(step.id));
  return [
    ...duplicates(ids, "step"),
    ...steps.filter(({ id }) => !redone.has(id)).flatMap((step) => idProblems(ledger, step, trouble)),
    ...orphans.map(
      ({ step }) => `"${step.id}" belongs to another goal, so give its id to the step that replaces it.`,
    ),
  ];
}
