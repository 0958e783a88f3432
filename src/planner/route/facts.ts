import { canonical, type Json } from "../../core/json.js";
import { formatReference, parsePath, referencesOf, resolve, scan, walk } from "../../core/references.js";
import type { Goal } from "../../core/shapes.js";
import type { ToolInfo } from "../../core/toolbox.js";
import { lookupFor } from "../../memory/expand.js";
import type { Task } from "../../memory/task.js";
import { upstreamOf } from "../../memory/trouble.js";
import type { Knowledge } from "../seam.js";
import { inputsFirst, tasksInScope } from "./scope.js";

/** Where a step can get a fact. */
export interface Source {
  /** What to write as the argument: a reference, or a literal from the plan. */
  template: unknown;
  /** Absent until the step behind it has run. */
  value?: Json;
  /** The step that provides it. */
  step?: string;
  /** The `forEach` under which the template holds. */
  over?: string;
}

export type Facts = Map<string, Source>;

export function providedAt(tool: ToolInfo, fact: string, root: string): string {
  return formatReference(root, parsePath(tool.provides[fact] ?? "") ?? []);
}

export function inputFacts(facts: Record<string, unknown>, goal: Goal): Facts {
  const entries = Object.entries({ ...facts, ...goal.given });
  return new Map(
    entries.map(([name, value]) => [
      name,
      { template: formatReference("facts", [name]), value: value as Json },
    ]),
  );
}

/** A task's arguments, as facts: under the names that its tool `needs`, else under their own. */
export function argumentFacts({ ledger, toolbox }: Knowledge, { step }: Task): Facts {
  const needs = toolbox.get(step.tool)?.info.needs ?? {};
  const facts: Facts = new Map();
  for (const [argument, template] of Object.entries(step.args)) {
    const resolved = resolve(template, lookupFor(ledger, step.goal));
    const over = scan(template).references.some(({ root }) => root === "item") ? step.forEach : undefined;
    const value = "value" in resolved ? resolved.value : undefined;
    facts.set(Object.hasOwn(needs, argument) ? (needs[argument] as string) : argument, {
      template,
      value,
      over,
    });
  }
  return facts;
}

/**
 * How a task bears on a goal. It is `traced` if all that it needs comes from the goal's own facts, `foreign`
 * if it was called with another value for one of them, and `loose` if neither can be told.
 */
type Bearing = "traced" | "loose" | "foreign";
interface Standing {
  bearing: Bearing;
  /** It has a result, or is on its way to one. */
  viable: boolean;
}

export interface Focus {
  goal: Goal;
  /** The failed tasks that a route is to replace. What they were built on is the goal's own. */
  failed?: readonly Task[];
  /** Facts that say what the route is about, beyond the input. */
  seeds?: Facts;
  /** Facts that a loose task must not supply, since it may be about something else. */
  guarded?: readonly string[];
  /** Count the goal's own unstarted steps too. */
  ownPending?: boolean;
}

function standings(known: Knowledge, focus: Focus, base: Facts): (task: Task) => Standing {
  const { ledger, toolbox } = known;
  const { goal, failed = [], seeds } = focus;
  const ancestors = upstreamOf(ledger, failed);
  const differ = (a: unknown, b: unknown): boolean =>
    a !== undefined && b !== undefined && canonical(a) !== canonical(b);

  const bearingOf = (task: Task, inputs: Standing[]): Bearing => {
    if (ancestors.has(task)) return "traced";
    if (inputs.some(({ bearing }) => bearing === "foreign")) return "foreign";
    const own = task.step.goal === goal.id;
    const seenOtherwise = referencesOf(task.step).some(({ root, path: [name] }) => {
      const mine =
        root === "facts" ? (goal.given?.[String(name)] ?? ledger.input.facts[String(name)]) : undefined;
      return differ(mine, ledger.fact(task.step.goal, String(name)));
    });
    if (seenOtherwise) return "foreign";
    const needed = new Set(Object.values(toolbox.get(task.step.tool)?.info.needs ?? {}));
    let traced = true;
    for (const [fact, { template, value }] of argumentFacts(known, task)) {
      const literal = scan(template).references.length === 0;
      const mine = seeds?.get(fact) ?? (literal && !own ? base.get(fact) : undefined);
      if (differ(mine?.value, value)) return "foreign";
      const matches =
        value !== undefined && base.get(fact)?.value !== undefined && !differ(base.get(fact)?.value, value);
      const derived = !literal && inputs.every(({ bearing }) => bearing === "traced");
      if (needed.has(fact) && !matches && !derived) traced = false;
    }
    return traced ? "traced" : "loose";
  };

  const isViable = (task: Task, inputs: Standing[]): boolean => {
    if (ledger.current.get(task.step.id) !== task) return false;
    if (task.result) return !task.onDefault || ancestors.has(task);
    const owner = ledger.goal(task.step.goal);
    const steady =
      task.step.goal === goal.id ? focus.ownPending === true : owner.holds.size === 0 && !owner.verdict;
    return task.status === "pending" && steady && inputs.every(({ viable }) => viable);
  };

  const memo = new Map<Task, Standing>();
  return (task) =>
    memo.get(task) ??
    inputsFirst(ledger, memo, task, (one, inputs) => ({
      bearing: bearingOf(one, inputs),
      viable: isViable(one, inputs),
    }));
}

/** What a goal knows, and the tools that have nothing more to give it: they failed it or have run for it. */
export function knowledgeOf(known: Knowledge, focus: Focus): { facts: Facts; spent: Set<string> } {
  const { ledger, toolbox } = known;
  const facts: Facts = new Map([...inputFacts(ledger.input.facts, focus.goal), ...(focus.seeds ?? [])]);
  const standingOf = standings(known, focus, new Map(facts));
  const spent = new Set(focus.failed?.flatMap((task) => (task.failure ? [task.step.tool] : [])));
  const loose = new Map<string, Source | "ambiguous">();
  const tasks = new Set([...upstreamOf(ledger, focus.failed ?? []), ...tasksInScope(known, focus.goal)]);

  for (const task of [...tasks].sort((a, b) => Number(!a.result) - Number(!b.result))) {
    const tool = toolbox.get(task.step.tool)?.info;
    const { bearing, viable } = standingOf(task);
    if (!tool || bearing === "foreign") continue;
    if (task.failure || (task.result && bearing === "traced" && !task.step.forEach)) spent.add(tool.name);
    if (!viable || task.step.forEach) continue;
    for (const [fact, path] of Object.entries(tool.provides)) {
      const value = walk(task.result?.value, parsePath(path) ?? []);
      if (facts.has(fact) || (task.result && value === undefined)) continue;
      const source = { template: providedAt(tool, fact, task.step.id), value, step: task.step.id };
      const rival = loose.get(fact);
      if (bearing === "traced") facts.set(fact, source);
      else if (!rival) loose.set(fact, source);
      else if (rival === "ambiguous" || canonical(rival.value) !== canonical(value))
        loose.set(fact, "ambiguous");
    }
  }
  for (const [fact, source] of loose) {
    if (source !== "ambiguous" && !facts.has(fact) && !focus.guarded?.includes(fact)) facts.set(fact, source);
  }
  return { facts, spent };
}
