import { type Detour, DetourSchema, isWrite, type Step } from "../../core/shapes.js";
import type { Revision, TaskSpec } from "../../memory/entries.js";
import type { Ledger } from "../../memory/ledger.js";
import { isDead, isUnstarted, isWriteInDoubt, type Task } from "../../memory/task.js";
import { ownFailures, type Trouble } from "../../memory/trouble.js";
import type { Knowledge } from "../seam.js";
import { vetUndo } from "../undoable.js";
import { inheritApproval, replacedEarlier } from "./approval.js";
import { coverAll } from "./cover.js";
import { type Distrust, distrustOf, withoutResults, withRedone } from "./distrust.js";
import { type Agendas, graphProblems, isTask, type Spec } from "./graph.js";
import { leftOpen } from "./leave.js";
import { markAdded, withLeft, writeLosses } from "./replace.js";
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
function stepsOf(ledger: Ledger, trouble: Trouble, detour: Detour): Step[] {
  return detour.steps
    .map((draft): Step => ({ ...draft, goal: ownerOf(ledger, draft, trouble), args: draft.args ?? {} }))
    .filter((step) => {
      const task = ledger.current.get(step.id);
      return !(task?.result && task.status !== "failed" && sameCall(task.step, step));
    });
}

/** The agendas of the goals that the detour changes, and the steps that it adds to them. */
function agendasOf(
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

interface Takes {
  undone: Task[];
  distrust: Distrust;
  problems: string[];
}

async function vetSteps(
  known: Knowledge,
  trouble: Trouble,
  detour: Detour,
  { undone, distrust, problems: earlier }: Takes,
): Promise<AcceptedDetour | (Problems & Described)> {
  const { ledger } = known;
  const goal = trouble.goal.goal.id;
  const steps = withRedone(ledger, distrust, goal, stepsOf(ledger, trouble, detour));
  const specs = steps.map((step) => specFor(known, step, "detour"));
  const described = (): Described => ({
    why: detour.why ?? "",
    changed: specs.filter((spec) => !isTask(spec)).map(({ step }) => step),
  });
  const failed = ownFailures(trouble.goal);
  const ids = new Set(steps.map(({ id }) => id));
  const left = leftOpen(ledger, trouble, steps, detour.leaves);
  const problems = [
    ...earlier,
    ...duplicates(
      steps.map(({ id }) => id),
      "step",
    ),
    ...steps
      .filter(({ id }) => !distrust.elsewhere.some(({ step }) => step.id === id))
      .flatMap((step) => idProblems(ledger, step, trouble)),
    ...distrust.blamed
      .filter(({ step }) => step.goal !== goal && !ids.has(step.id))
      .map(
        ({ step }) => `"${step.id}" belongs to another goal, so give its id to the step that replaces it.`,
      ),
    ...(left.length > 0 && left.length === failed.length
      ? ["The detour leaves every failed step as it is."]
      : []),
  ];
  if (problems.length > 0) return { problems, ...described() };

  const before = unfinishedOf(known, goal);
  const { agendas, listed, added } = agendasOf(known, goal, specs, left);
  const agenda = agendas.get(goal) ?? [];
  inheritApproval(
    known,
    [...new Set([...replacedEarlier(trouble.goal.tasks), ...undone, ...trouble.lost, ...before])],
    agenda,
  );
  // What failed on distrusted input is redone whole, not only for its failed elements.
  const covered = coverAll(
    ledger,
    trouble.lost.filter((task) => !left.includes(task) && !distrust.failed.includes(task)),
    added,
    ids,
  );
  const twice = distrust.writes.filter((task) => added.some(({ step }) => step.tool === task.step.tool));
  const faults = [
    covered.problems,
    twice.map(
      ({ step }) =>
        `The write "${step.id}" stands, so a new call of "${step.tool}" would do it twice. List it in "undo".`,
    ),
    await newStepProblems(known, agendas, (id) => ledger.goal(id).goal, true),
    // Another goal's steps that the detour does not touch are that goal's business.
    [...listed.values()].flatMap((some) => repeatProblems(known, some)),
    graphProblems(ledger, agendas, new Set(trouble.lost), new Set([...listed.values()].flat())),
  ].flat();
  if (faults.length > 0) return { problems: faults, ...described() };

  const numbers = (tasks: readonly Task[]): number[] | undefined =>
    tasks.length > 0 ? tasks.map(({ number }) => number) : undefined;
  const revision: Revision = {
    ...toRevision(agendas, [], detour.more),
    undo: numbers(undone),
    blamed: numbers(distrust.blamed),
    derived: numbers(distrust.derived),
    tainted: numbers(distrust.writes),
    unopen: numbers(distrust.unsent),
  };
  const losses = [
    ...(detour.givesUp ? [detour.givesUp] : []),
    ...writeLosses([...undone, ...before], agenda),
    ...covered.losses,
  ];
  return { ...described(), revision, added, losses };
}

/** Checks a detour for one goal against the run so far. */
export async function vetDetour(
  known: Knowledge,
  trouble: Trouble,
  raw: unknown,
): Promise<AcceptedDetour | (Problems & Described)> {
  const parsed = parseProposal(DetourSchema, raw, "detour");
  if ("problems" in parsed) return { ...parsed, why: "", changed: [] };
  const detour = parsed.value;
  const undo = vetUndo(known, trouble.goal, detour.undo ?? []);
  const distrust = distrustOf(known.ledger, trouble, detour.distrust ?? [], undo.tasks);
  const takes = { undone: undo.tasks, distrust, problems: [...undo.problems, ...distrust.problems] };
  return withoutResults([...undo.tasks, ...distrust.blamed, ...distrust.derived], () =>
    vetSteps(known, trouble, detour, takes),
  );
}
