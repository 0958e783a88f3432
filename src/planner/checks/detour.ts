import { type Detour, DetourSchema, type Step } from "../../core/shapes.js";
import type { Revision, TaskSpec } from "../../memory/entries.js";
import type { Task } from "../../memory/task.js";
import { ownFailures, type Trouble } from "../../memory/trouble.js";
import type { Knowledge } from "../seam.js";
import { vetUndo } from "../undoable.js";
import { repeatProblems } from "./agenda-repeats.js";
import { inheritApproval, replacedEarlier } from "./approval.js";
import { coverAll } from "./cover.js";
import { agendasOf, namingProblems, stepsOf } from "./detour-steps.js";
import { type Distrust, distrustOf, withoutResults, withRedone } from "./distrust.js";
import { type Agendas, graphProblems, isTask, type Spec } from "./graph.js";
import { leftOpen } from "./leave.js";
import { writeLosses } from "./replace.js";
import { newStepProblems, type Problems, parseProposal, specFor, toRevision, unfinishedOf } from "./specs.js";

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

/** The finished work that a detour takes back. */
interface Retraction {
  undone: Task[];
  distrust: Distrust;
  problems: string[];
}

/** A detour whose steps have their places in the plan. Their arguments are yet to be checked. */
interface Draft extends AcceptedDetour {
  agendas: Agendas;
  /** With finished work that it would lose or do again. */
  redoProblems: string[];
  /** With the plan as it would stand. */
  planProblems: string[];
}

type Refused = Problems & Described;

function described({ why = "" }: Detour, specs: readonly Spec[]): Described {
  return { why, changed: specs.filter((spec) => !isTask(spec)).map(({ step }) => step) };
}

function doubledWrites({ writes }: Distrust, added: readonly TaskSpec[]): string[] {
  return writes
    .filter((task) => added.some(({ step }) => step.tool === task.step.tool))
    .map(
      ({ step }) =>
        `The write "${step.id}" stands, so a new call of "${step.tool}" would do it twice. List it in "undo".`,
    );
}

function revisionOf(agendas: Agendas, { more }: Detour, { undone, distrust }: Retraction): Revision {
  const numbers = (tasks: readonly Task[]): number[] | undefined =>
    tasks.length > 0 ? tasks.map(({ number }) => number) : undefined;
  return {
    ...toRevision(agendas, [], more),
    undo: numbers(undone),
    blamed: numbers(distrust.blamed),
    derived: numbers(distrust.derived),
    tainted: numbers(distrust.writes),
    unopen: numbers(distrust.unsent),
  };
}

function draftOf(
  known: Knowledge,
  trouble: Trouble,
  detour: Detour,
  retraction: Retraction,
): Draft | Refused {
  const { ledger } = known;
  const { undone, distrust } = retraction;
  const goal = trouble.goal.goal.id;
  const steps = withRedone(ledger, distrust, goal, stepsOf(ledger, trouble, detour));
  const specs = steps.map((step) => specFor(known, step, "detour"));
  const left = leftOpen(ledger, trouble, steps, detour.leaves);
  const problems = [...retraction.problems, ...namingProblems(ledger, trouble, steps, distrust)];
  if (left.length > 0 && left.length === ownFailures(trouble.goal).length)
    problems.push("The detour leaves every failed step as it is.");
  if (problems.length > 0) return { problems, ...described(detour, specs) };

  const before = unfinishedOf(known, goal);
  const { agendas, listed, added } = agendasOf(known, goal, specs, left);
  const agenda = agendas.get(goal) ?? [];
  const replaceable = new Set([
    ...replacedEarlier(trouble.goal.tasks),
    ...undone,
    ...trouble.lost,
    ...before,
  ]);
  inheritApproval(known, [...replaceable], agenda);
  // What failed on distrusted input is redone whole, not only for its failed elements.
  const toCover = trouble.lost.filter((task) => !left.includes(task) && !distrust.failed.includes(task));
  const covered = coverAll(ledger, toCover, added, new Set(steps.map(({ id }) => id)));
  // Another goal's steps that the detour does not touch are that goal's business.
  const planProblems = [
    ...[...listed.values()].flatMap((some) => repeatProblems(known, some)),
    ...graphProblems(ledger, agendas, new Set(trouble.lost), new Set([...listed.values()].flat())),
  ];
  const givenUp = detour.givesUp ? [detour.givesUp] : [];
  return {
    ...described(detour, specs),
    revision: revisionOf(agendas, detour, retraction),
    added,
    losses: [...givenUp, ...writeLosses([...undone, ...before], agenda), ...covered.losses],
    agendas,
    redoProblems: [...covered.problems, ...doubledWrites(distrust, added)],
    planProblems,
  };
}

/** Checks a detour for one goal against the run so far. */
export async function vetDetour(
  known: Knowledge,
  trouble: Trouble,
  raw: unknown,
): Promise<AcceptedDetour | Refused> {
  const { ledger } = known;
  const parsed = parseProposal(DetourSchema, raw, "detour");
  if ("problems" in parsed) return { ...parsed, why: "", changed: [] };
  const detour = parsed.value;
  const undo = vetUndo(known, trouble.goal, detour.undo ?? []);
  const distrust = distrustOf(ledger, trouble, detour.distrust ?? [], undo.tasks);
  const retraction = { undone: undo.tasks, distrust, problems: [...undo.problems, ...distrust.problems] };
  const retracted = [...undo.tasks, ...distrust.blamed, ...distrust.derived];
  const draft = withoutResults(retracted, () => draftOf(known, trouble, detour, retraction));
  if ("problems" in draft) return draft;

  const { agendas, redoProblems, planProblems, ...accepted } = draft;
  const stepProblems = await newStepProblems(known, agendas, (id) => ledger.goal(id).goal, true);
  const problems = [...redoProblems, ...stepProblems, ...planProblems];
  return problems.length > 0 ? { problems, why: draft.why, changed: draft.changed } : accepted;
}
