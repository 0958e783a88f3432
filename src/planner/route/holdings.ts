import { valueAt } from "../../core/references.js";
import type { Goal } from "../../core/shapes.js";
import type { ToolInfo } from "../../core/toolbox.js";
import type { Task } from "../../memory/task.js";
import { isSteady } from "../../memory/trouble.js";
import type { Knowledge } from "../seam.js";
import { bearingsOn } from "./bearing.js";
import { argumentFacts, type Facts, providedAt, type Source, sameValue, toolOf } from "./facts.js";
import { perTask } from "./per-task.js";
import { scopeOf } from "./scope.js";
import type { Subject } from "./subject.js";

export interface Focus {
  goal: Goal;
  subject: Subject;
  /** Facts that a loose task must not supply, since it may be about something else. */
  guarded: readonly string[];
  /** Count the goal's own unstarted steps too. */
  ownPending?: boolean;
}

export interface Holdings {
  facts: Facts;
  /** Whether a route may call the tool. */
  allows(tool: ToolInfo): boolean;
}

/** Whether a task has a result, or is on its way to one. */
function viability(
  { ledger }: Knowledge,
  { goal, subject, ownPending = false }: Focus,
): (task: Task) => boolean {
  return perTask<boolean>(ledger, (task, inputs) => {
    if (ledger.current.get(task.step.id) !== task) return false;
    if (task.result) return !task.onDefault || subject.tasks.has(task);
    const steady = task.step.goal === goal.id ? ownPending : isSteady(ledger.goal(task.step.goal));
    return task.status === "pending" && steady && [...inputs.values()].every(Boolean);
  });
}

function providedBy({ step, result }: Task, tool: ToolInfo): [string, Source][] {
  return Object.entries(step.forEach ? {} : tool.provides).flatMap(([fact, path]) => {
    const value = valueAt(result?.value, path);
    const source = { template: providedAt(tool, fact, step.id), value, step: step.id };
    return result && value === undefined ? [] : [[fact, source]];
  });
}

/** Whether the task was called with a text that the subject has too, under whatever name. */
function isRelated(known: Knowledge, task: Task, { facts, taken, tasks }: Subject): boolean {
  const shared = ({ value }: Source): boolean =>
    typeof value === "string" && [...taken].some((fact) => facts.get(fact)?.value === value);
  return taken.size === 0 || tasks.has(task) || [...argumentFacts(known, task).values()].some(shared);
}

/** A fact from a task that may be about something else. Two such tasks that disagree make it of no use. */
type Loose = { source: Source; related: boolean } | "ambiguous";

function confirms({ value }: Source, rival: Loose): boolean {
  return rival !== "ambiguous" && value !== undefined && sameValue(rival.source.value, value);
}

/** What a replaced step was called with. The stand-in that has failed now may have taken fewer arguments. */
function knownArguments(known: Knowledge, task: Task): [string, Source][] {
  return [...argumentFacts(known, task)].filter(([, { value, over }]) => value !== undefined && !over);
}

function finishedFirst(a: Task, b: Task): number {
  return Number(!a.result) - Number(!b.result) || a.number - b.number;
}

/** What the run so far gives a route about `subject`. */
export function holdingsOf(known: Knowledge, focus: Focus): Holdings {
  const { goal, subject, guarded } = focus;
  const facts: Facts = new Map(subject.facts);
  const bearingOf = bearingsOn(known, goal, subject.facts);
  const isViable = viability(known, focus);
  const tasks = new Set([...subject.tasks, ...scopeOf(known).tasksFor(goal, subject.facts)]);
  /** Tools with nothing more to give: they have failed on this subject, or have run for it. */
  const spent = new Set<string>();
  const loose = new Map<string, Loose>();

  for (const task of [...tasks].sort(finishedFirst)) {
    const tool = toolOf(known, task);
    const bearing = bearingOf(task);
    if (!tool || (bearing === "foreign" && !(task.failure && subject.tasks.has(task)))) continue;
    if (task.failure || (task.result && bearing === "traced" && !task.step.forEach)) spent.add(tool.name);
    const replaced = task.failure?.state === "mended" && task.step.goal === goal.id;
    const inherited = replaced ? knownArguments(known, task) : [];
    for (const [fact, source] of isViable(task) ? providedBy(task, tool) : inherited) {
      if (facts.has(fact) || subject.unsure.has(fact)) continue;
      const rival = loose.get(fact);
      if (bearing === "traced" && !replaced) facts.set(fact, source);
      else if (!rival) loose.set(fact, { source, related: isRelated(known, task, subject) });
      else if (!confirms(source, rival)) loose.set(fact, "ambiguous");
    }
  }
  const stray = new Set<string>();
  for (const [fact, one] of loose) {
    if (one === "ambiguous" || facts.has(fact) || guarded.includes(fact)) continue;
    facts.set(fact, one.source);
    if (!one.related) stray.add(fact);
  }

  const allows = (tool: ToolInfo): boolean => {
    const needs = Object.values(tool.needs);
    if (spent.has(tool.name) || needs.some((fact) => subject.unsure.has(fact))) return false;
    // A stray fact may go along, as a token does, but must not be what decides the answer.
    const onSubject = needs.some((fact) => !stray.has(fact) && (subject.taken.has(fact) || !facts.has(fact)));
    return onSubject || !needs.some((fact) => stray.has(fact));
  };
  return { facts, allows };
}
