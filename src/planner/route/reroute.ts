import { referencesOf, scan, wholeReference } from "../../core/references.js";
import { type Goal, isWrite } from "../../core/shapes.js";
import type { ToolInfo } from "../../core/toolbox.js";
import { isUnstarted, type Task } from "../../memory/task.js";
import { upstreamOf } from "../../memory/trouble.js";
import type { Knowledge } from "../seam.js";
import { cheapestRoute } from "../search/index.js";
import { movesOf, type StepBuilder } from "./builder.js";
import { argumentFacts, type Facts, knowledgeOf } from "./facts.js";

/** One goal that needs another way. */
export interface Errand extends Knowledge {
  goal: Goal;
  /** The tasks to do without. */
  lost: readonly Task[];
  /** The goal's unfinished tasks, in order. */
  agenda: readonly Task[];
  tools: readonly ToolInfo[];
  signal: AbortSignal;
}

export function factsOf({ toolbox }: Knowledge, tasks: readonly Task[]): string[] {
  return tasks.flatMap(({ step }) => Object.keys(toolbox.get(step.tool)?.info.provides ?? {}));
}

/** Whether all of the goal's unfinished steps only serve to get its wanted fact. */
export function isRoute(errand: Errand): boolean {
  const { ledger, goal, agenda } = errand;
  const source = ledger.current.get(ledger.goal(goal.id).resultStep ?? "");
  if (goal.wants === undefined || agenda.some(({ step }) => step.forEach)) return false;
  const serving = source ? upstreamOf(ledger, [source]).add(source) : new Set<Task>();
  return agenda.every((task) => serving.has(task));
}

/** Whether a new route can restate the task with nothing lost: it says no more than its tool's `needs`. */
export function isPlain({ toolbox }: Knowledge, { step, dependencies }: Task): boolean {
  const tool = toolbox.get(step.tool)?.info;
  if (!tool || Object.keys(tool.provides).length === 0) return false;
  const onlyReferences = tool.awaits.length > 0 || dependencies.length <= referencesOf(step).length;
  const args = Object.entries(step.args);
  return (
    onlyReferences && args.every(([name, value]) => Object.hasOwn(tool.needs, name) && wholeReference(value))
  );
}

/** Builds the cheapest route from what is known to the goal's wanted fact, and returns the facts after it. */
export async function reroute(errand: Errand, builder: StepBuilder): Promise<Facts | undefined> {
  const { goal, lost, agenda } = errand;
  const wants = goal.wants as string;
  const literals = [...agenda.filter(isUnstarted), ...lost]
    .flatMap((task) => [...argumentFacts(errand, task)])
    .filter(([, { template }]) => scan(template).references.length === 0);
  const seeds: Facts = new Map(literals.filter(([fact]) => fact !== wants));
  const { facts, spent } = knowledgeOf(errand, {
    goal,
    failed: lost,
    seeds,
    guarded: seeds.size > 0 ? [wants] : [],
  });
  for (const task of lost) {
    for (const [fact, source] of argumentFacts(errand, task)) {
      if (source.value !== undefined && fact !== wants && !facts.has(fact)) facts.set(fact, source);
    }
  }
  const writes = [...lost, ...agenda].filter(({ effect }) => isWrite(effect));
  const moves = movesOf(errand.tools, [wants, ...factsOf(errand, writes)], spent);
  const route = await cheapestRoute(moves, facts.keys(), [wants], errand.signal);
  for (const { tool } of route ?? []) builder.add(goal.id, tool, facts, seeds);
  return route && facts;
}
