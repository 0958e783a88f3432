import { Stop } from "../core/errors.js";
import type { Usage } from "../core/report.js";
import type { Limits } from "../core/settings.js";
import type { ToolInfo } from "../core/toolbox.js";
import type { Ledger } from "../memory/ledger.js";
import { exceeds } from "../planner/cost-gate.js";

/** What a run has spent, its child agents included. */
export type Spending = Omit<Usage, "ms"> & { steps: number };

export function spendingOf({ usage: { ms: _ms, ...usage }, stepsStarted }: Ledger): Spending {
  return { ...usage, steps: stepsStarted };
}

/** What was spent between two moments; undefined if nothing was. */
export function spentBetween(before: Spending, after: Spending): Spending | undefined {
  const keys = Object.keys(after) as (keyof Spending)[];
  if (keys.every((key) => after[key] === before[key])) return undefined;
  return Object.fromEntries(keys.map((key) => [key, after[key] - before[key]])) as Spending;
}

/** The stop, if one more attempt of a tool would pass a limit. `first` says that it is no retry. */
export function toolStop(
  { usage, stepsStarted }: Ledger,
  limits: Limits,
  tool: ToolInfo,
  first: boolean,
): Stop | undefined {
  if (first && stepsStarted >= limits.maxSteps)
    return new Stop("maxSteps", `The run reached limits.maxSteps (${limits.maxSteps}).`);
  if (!exceeds(usage.cost + tool.cost, limits.maxCost)) return undefined;
  return new Stop(
    "maxCost",
    `The run has spent ${usage.cost} of limits.maxCost (${limits.maxCost}), and ${tool.name} costs ${tool.cost}.`,
  );
}

export function modelStop({ usage }: Ledger, { maxTokens }: Limits): Stop | undefined {
  if (usage.inputTokens + usage.outputTokens < maxTokens) return undefined;
  return new Stop("maxTokens", `The run reached limits.maxTokens (${maxTokens}).`);
}
