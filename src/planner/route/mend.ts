import { canonical } from "../../core/json.js";
import { referencesOf } from "../../core/references.js";
import { isWrite, type Step } from "../../core/shapes.js";
import type { ToolInfo } from "../../core/toolbox.js";
import type { Task } from "../../memory/task.js";
import { cheapestRoute } from "../search/index.js";
import { movesOf, StepBuilder } from "./builder.js";
import { argumentFacts, knowledgeOf } from "./facts.js";
import type { Errand } from "./reroute.js";
import { factRead, type Replacement, rewire } from "./rewire.js";

export interface Mended {
  /** The goal's new agenda. */
  steps: Step[];
  /** The steps that stand in for lost ones. */
  added: Step[];
  replacements: Map<string, Replacement>;
  /** The goal's failed steps that have no stand-in. */
  leaves: string[];
}

/** The facts of a lost task that the plan uses: all of them, unless its references say which. */
function factsUsed({ ledger, goal }: Errand, task: Task, tool: ToolInfo): string[] {
  const all = Object.keys(tool.provides);
  const references = ledger
    .waitersOf(task)
    .flatMap(({ step }) => referencesOf(step))
    .filter(({ root }) => root === task.step.id);
  const read = references.map((reference) => factRead(tool, reference)?.fact);
  if (ledger.goal(goal.id).resultStep === task.step.id) read.push(all.find((fact) => fact === goal.wants));
  return read.length === 0 || read.includes(undefined) ? all : [...new Set(read as string[])];
}

async function standIn(
  errand: Errand,
  task: Task,
): Promise<{ steps: Step[]; replacement: Replacement } | undefined> {
  const { ledger, toolbox, goal } = errand;
  const tool = toolbox.get(task.step.tool)?.info;
  const wanted = tool ? factsUsed(errand, task, tool) : [];
  if (!tool || wanted.length === 0) return undefined;
  const usable = [...argumentFacts(errand, task)].filter(
    ([, { value, over }]) => value !== undefined || over,
  );
  const seeds = new Map(usable.filter(([fact]) => !wanted.includes(fact)));
  const { facts, spent } = knowledgeOf(errand, { goal, failed: [task], seeds, guarded: wanted });
  // The plan chose to fetch these, so an input or an earlier step's value of the same name will not do.
  const earlier = new Set(task.dependencies);
  for (const fact of wanted) {
    const step = facts.get(fact)?.step;
    if (step === undefined || earlier.has(step) || task.step.forEach) facts.delete(fact);
  }
  const moves = movesOf(errand.tools, isWrite(task.effect) ? wanted : [goal.wants ?? ""], spent);
  const route = await cheapestRoute(moves, facts.keys(), wanted, errand.signal);
  const builder = new StepBuilder(ledger);
  if (!route?.every((move) => builder.add(goal.id, move.tool, facts, seeds))) return undefined;

  const { steps } = builder;
  const made = ledger.current.get(facts.get(wanted[0] as string)?.step ?? "");
  // A goal's result must come from a step of its own. The copy takes over the result and makes no call.
  if (steps.length === 0 && made && !goal.wants && ledger.goal(goal.id).resultStep === task.step.id) {
    steps.push({ ...made.step, id: builder.newId(made.step.tool), goal: goal.id, after: [made.step.id] });
  }
  const last = steps.at(-1);
  const lastTool = last && toolbox.get(last.tool)?.info;
  if (last && task.step.after) last.after = [...new Set([...(last.after ?? []), ...task.step.after])];
  if (last && isWrite(task.effect) && !lastTool?.effect) last.effect = "write";
  const twin = canonical(lastTool?.provides) === canonical(tool.provides) ? last?.id : undefined;
  if (task.step.forEach && !(twin && last?.forEach)) return undefined;
  return { steps, replacement: { tool, facts, twin } };
}

/** Replaces each lost step by the cheapest calls that provide the same facts, and keeps the rest of the plan. */
export async function mend(errand: Errand): Promise<Mended | undefined> {
  const { agenda, lost } = errand;
  const standIns = new Map<Task, Step[]>();
  const replacements = new Map<string, Replacement>();
  const waiting = agenda.filter((task) => !lost.includes(task));
  for (const task of lost) {
    const found = await standIn(errand, task);
    const one = found && new Map([[task.step.id, found.replacement]]);
    if (!one || !waiting.every(({ step }) => rewire(step, one))) continue;
    standIns.set(task, found.steps);
    replacements.set(task.step.id, found.replacement);
  }
  const unmended = lost.filter((task) => !standIns.has(task));
  if (standIns.size === 0 || unmended.some((task) => !agenda.includes(task))) return undefined;
  const ordered = [...lost.filter((task) => !agenda.includes(task)), ...agenda];
  const steps = ordered.flatMap((task) =>
    lost.includes(task) ? (standIns.get(task) ?? []) : [rewire(task.step, replacements) as Step],
  );
  return {
    steps,
    added: [...standIns.values()].flat(),
    replacements,
    leaves: unmended.map(({ step }) => step.id),
  };
}
