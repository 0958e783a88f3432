import type { z } from "zod";
import { canonical } from "../../core/json.js";
import type { Effect, Goal, Step } from "../../core/shapes.js";
import { toJson } from "../../core/to-json.js";
import { parseShape } from "../../core/validate.js";
import type { Revision, TaskSpec } from "../../memory/entries.js";
import { isUnfinished, isUnstarted, type Task } from "../../memory/task.js";
import type { Knowledge } from "../seam.js";
import { type Agendas, isTask, type Spec } from "./graph.js";
import { stepProblems } from "./step.js";

export type Problems = { problems: string[] };

/** Parses a plan or a detour into plain JSON that shares nothing with its author's objects. */
export function parseProposal<S extends z.ZodType>(
  schema: S,
  raw: unknown,
  name: string,
): { value: z.output<S> } | Problems {
  const copy = toJson(raw);
  return "problem" in copy
    ? { problems: [`The ${name} ${copy.problem}.`] }
    : parseShape(schema, copy.value, name);
}

export function duplicates(ids: readonly string[], what: string): string[] {
  const seen = new Set<string>();
  const twice = ids.filter((id) => seen.has(id) || !seen.add(id));
  return [...new Set(twice)].map((id) => `Duplicate ${what} id "${id}". Give each ${what} its own id.`);
}

export function sameCall(a: Step, b: Step): boolean {
  return a.tool === b.tool && a.forEach === b.forEach && canonical(a.args) === canonical(b.args);
}

const CAUTION: readonly (Effect | undefined)[] = [undefined, "read", "idempotent", "write"];

/** The unstarted task that `step` restates unchanged, or else a spec for a new task. */
export function specFor({ ledger, toolbox }: Knowledge, step: Step, origin: TaskSpec["origin"]): Spec {
  const earlier = ledger.current.get(step.id);
  const restated = earlier?.step.tool === step.tool ? earlier : undefined;
  // A mark is made before the step runs, and a later one cannot weaken it.
  const earlierMark = restated?.step.effect;
  const mark = CAUTION.indexOf(earlierMark) > CAUTION.indexOf(step.effect) ? earlierMark : step.effect;
  const declared = toolbox.get(step.tool)?.info.effect;
  const effect = declared ?? mark;
  const waiting = restated && isUnstarted(restated) ? restated : undefined;
  const unchanged =
    waiting?.status === "pending" &&
    waiting.effect === effect &&
    waiting.step.goal === step.goal &&
    sameCall(waiting.step, step) &&
    canonical(waiting.step.after ?? []) === canonical(step.after ?? []);
  if (unchanged) return waiting;
  return {
    step: mark ? { ...step, effect: mark } : step,
    effect,
    marked: (!declared && mark !== undefined) || undefined,
    origin,
    added: waiting?.added,
    approval: waiting?.approval,
    covers: waiting?.covers,
    heir: waiting?.heir,
  };
}

/** A goal's unfinished tasks, with those that `specs` restates replaced in place and the rest appended. */
export function mergeInto(unfinished: readonly Task[], specs: readonly Spec[]): Spec[] {
  const byId = new Map(specs.map((spec) => [spec.step.id, spec]));
  if (unfinished.every((task) => byId.has(task.step.id))) return [...specs];
  const old = new Set(unfinished.map((task) => task.step.id));
  return [
    ...unfinished.map((task) => byId.get(task.step.id) ?? task),
    ...specs.filter(({ step }) => !old.has(step.id)),
  ];
}

export function unfinishedOf({ ledger }: Knowledge, goal: string): Task[] {
  return ledger.goals.get(goal)?.agenda.filter(isUnfinished) ?? [];
}

export async function newStepProblems(
  { ledger, toolbox }: Knowledge,
  agendas: Agendas,
  goalOf: (id: string) => Goal | undefined,
  proposed: boolean,
): Promise<string[]> {
  const planned = new Set([...agendas.values()].flat().map(({ step }) => step.id));
  const isStepId = (id: string): boolean => planned.has(id) || ledger.current.has(id);
  const problems: string[] = [];
  for (const [goal, agenda] of agendas) {
    const scope = { toolbox, facts: { ...ledger.input.facts, ...goalOf(goal)?.given }, isStepId, proposed };
    for (const spec of agenda.filter((one) => !isTask(one)))
      problems.push(...(await stepProblems(spec.step, scope)));
  }
  return problems;
}

export function toRevision(agendas: Agendas, goals: Goal[], more: boolean | undefined): Revision {
  const stored = (spec: Spec): TaskSpec | number => (isTask(spec) ? spec.number : spec);
  return {
    goals,
    agendas: [...agendas].map(([goal, agenda]) => [goal, agenda.map(stored)]),
    more: more || undefined,
  };
}
