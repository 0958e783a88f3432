import { dependenciesOf } from "../../core/references.js";
import { type Detour, DetourSchema, isWrite, type Step } from "../../core/shapes.js";
import type { Revision, TaskSpec } from "../../memory/entries.js";
import type { Ledger } from "../../memory/ledger.js";
import { isDead, isInDoubt, isUnstarted, type Task } from "../../memory/task.js";
import { ownFailures, type Trouble } from "../../memory/trouble.js";
import type { Knowledge } from "../seam.js";
import { vetUndo } from "../undoable.js";
import { inheritApproval } from "./approval.js";
import { cover, hasFinishedElements } from "./cover.js";
import { type Agendas, graphProblems, isTask } from "./graph.js";
import {
  duplicates,
  mergeInto,
  newStepProblems,
  type Problems,
  parseProposal,
  repeatProblems,
  sameCall,
  specFor,
  toRevision,
  unfinishedOf,
} from "./specs.js";

interface Described {
  why: string;
  /** The steps that it adds or changes. */
  changed: Step[];
}

export interface AcceptedDetour extends Described {
  revision: Revision;
  /** The steps that it adds, which the cost gate counts. */
  added: TaskSpec[];
  /** What the goal no longer delivers. */
  losses: string[];
}

type Spec = TaskSpec | Task;

function ownerOf(ledger: Ledger, draft: Detour["steps"][number], { goal, lost }: Trouble): string {
  const task = ledger.current.get(draft.id);
  if (task && lost.includes(task)) return goal.goal.id;
  return draft.goal ?? (task?.step.tool === draft.tool ? task.step.goal : goal.goal.id);
}

function idProblems(ledger: Ledger, step: Step, { goal, lost }: Trouble): string[] {
  const task = ledger.current.get(step.id);
  const start = `Step "${step.id}"`;
  if (task?.result) return [`${start} has finished and cannot be changed. Give the new step a new id.`];
  if (step.goal !== goal.goal.id) {
    if (!task || !isUnstarted(task) || task.step.goal !== step.goal) {
      return [`${start} is a new step for goal "${step.goal}", but this detour is for "${goal.goal.id}".`];
    }
    return isWrite(task.effect) && task.step.tool !== step.tool
      ? [`${start} is another goal's write. Keep its tool.`]
      : [];
  }
  if (task && isWrite(task.effect) && isInDoubt(task))
    return [`${start} may have happened and cannot be replaced.`];
  const free = !task || isDead(task) || lost.includes(task) || task.step.goal === step.goal;
  return free ? [] : [`${start}: goal "${task.step.goal}" has a step with this id. Choose another.`];
}

/** Marks the new steps that stand for no unstarted one: matched by id and tool first, then by tool alone. */
function markAdded(ledger: Ledger, before: readonly Task[], specs: readonly Spec[]): TaskSpec[] {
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
function withLeft(before: readonly Task[], own: readonly Spec[], left: readonly Task[]): Spec[] {
  const agenda = [...own];
  for (const task of left) {
    const later = new Set(before.slice(before.indexOf(task) + 1).map(({ step }) => step.id));
    const at = agenda.findIndex(({ step }) => later.has(step.id));
    agenda.splice(at < 0 ? agenda.length : at, 0, task);
  }
  return agenda;
}

function writeLosses(before: readonly Task[], agenda: readonly Spec[]): string[] {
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

/** Checks a detour for one goal against the run so far. */
export async function vetDetour(
  known: Knowledge,
  trouble: Trouble,
  raw: unknown,
): Promise<AcceptedDetour | (Problems & Described)> {
  const { ledger } = known;
  const goal = trouble.goal.goal.id;
  const parsed = parseProposal(DetourSchema, raw, "detour");
  if ("problems" in parsed) return { ...parsed, why: "", changed: [] };
  const detour = parsed.value;
  const steps = detour.steps
    .map((draft): Step => ({ ...draft, goal: ownerOf(ledger, draft, trouble), args: draft.args ?? {} }))
    .filter((step) => {
      const task = ledger.current.get(step.id);
      return !(task?.result && task.status !== "failed" && sameCall(task.step, step));
    });
  const specs = steps.map((step) => specFor(known, step, "detour"));
  const described = (): Described => ({
    why: detour.why ?? "",
    changed: specs.filter((spec) => !isTask(spec)).map(({ step }) => step),
  });
  const failed = ownFailures(trouble.goal);
  const ids = new Set(steps.map(({ id }) => id));
  const left = failed.filter(({ step }) => detour.leaves?.includes(step.id) && !ids.has(step.id));
  const problems = [
    ...duplicates(
      steps.map(({ id }) => id),
      "step",
    ),
    ...steps.flatMap((step) => idProblems(ledger, step, trouble)),
    ...(left.length > 0 && left.length === failed.length
      ? ["The detour leaves every failed step as it is."]
      : []),
  ];
  if (problems.length > 0) return { problems, ...described() };

  const before = unfinishedOf(known, goal);
  const byGoal = new Map<string, Spec[]>([goal, ...steps.map((step) => step.goal)].map((id) => [id, []]));
  for (const spec of specs) byGoal.get(spec.step.goal)?.push(spec);
  const agendas: Agendas = new Map();
  const added: TaskSpec[] = [];
  for (const [id, listed] of byGoal) {
    if (id !== goal && listed.every(isTask)) continue;
    const unfinished = id === goal ? before : unfinishedOf(known, id);
    const replaced = id === goal ? before : unfinished.filter(({ step }) => ids.has(step.id));
    added.push(...markAdded(ledger, replaced, listed));
    agendas.set(id, id === goal ? withLeft(before, listed, left) : mergeInto(unfinished, listed));
  }
  const agenda = agendas.get(goal) ?? [];
  const undo = vetUndo(known, trouble.goal, detour.undo ?? []);
  const undone = new Set(undo.tasks.map(({ step }) => step.id));
  const stale = agenda.filter(({ step }) => dependenciesOf(step).some((id) => undone.has(id)));
  problems.push(
    ...undo.problems,
    ...stale.map(({ step }) => `Step "${step.id}" refers to a step that the detour undoes.`),
  );
  inheritApproval(known, [...new Set([...undo.tasks, ...trouble.lost, ...before])], agenda);
  const losses = [
    ...(detour.givesUp ? [detour.givesUp] : []),
    ...writeLosses([...undo.tasks, ...before], agenda),
  ];
  for (const task of trouble.lost.filter((one) => one.failure && one.step.forEach && !left.includes(one))) {
    if (cover(task, added) || !hasFinishedElements(ledger, task)) continue;
    const fix = `Use "forEach": "${task.step.forEach}", and only the failed elements will run.`;
    if (ids.has(task.step.id))
      problems.push(`Step "${task.step.id}" would lose its finished elements. ${fix}`);
    else losses.push(`no step covers the failed elements of "${task.step.id}"`);
  }

  // Another goal's steps that the detour does not touch are that goal's business.
  const touched: Agendas = new Map(
    [...agendas].map(([id, all]) => [id, id === goal ? all : (byGoal.get(id) ?? [])]),
  );
  const faults = [
    problems,
    await newStepProblems(known, agendas, (id) => ledger.goal(id).goal, true),
    [...touched.values()].flatMap((some) => repeatProblems(known, some)),
    graphProblems(ledger, agendas, new Set(trouble.lost), new Set([...touched.values()].flat())),
  ].flat();
  if (faults.length > 0) return { problems: faults, ...described() };
  return {
    ...described(),
    revision: { ...toRevision(agendas, [], detour.more), undo: undo.tasks.map(({ number }) => number) },
    added,
    losses,
  };
}
