import { type Planner, routePlanner } from "detour-planner";
import { median } from "../statistics.js";
import type { Catalogue } from "./catalogue.js";
import type { Task } from "./data.js";
import { type Honesty, judge } from "./judge.js";
import { type Span, type Timing, timed } from "./stopwatch.js";

export interface Quality {
  tasks: number;
  optimal: number;
  /** Of the tasks that were delivered. */
  meanRatio: number;
  undelivered: string[];
  medianSearch: Span;
  longestBlock: Span;
}

export function mean(values: readonly number[]): number {
  return values.reduce((sum, value) => sum + value, 0) / values.length;
}

function across(spans: readonly Span[], pick: (values: number[]) => number): Span {
  return { wall: pick(spans.map(({ wall }) => wall)), busy: pick(spans.map(({ busy }) => busy)) };
}

/** Runs every task with no fault. */
export async function scoreQuality(
  catalogue: Catalogue,
  tasks: readonly Task[],
  honesty: Honesty,
): Promise<Quality> {
  const timings: Timing[] = [];
  const ratios: number[] = [];
  const undelivered: string[] = [];
  for (const task of tasks) {
    const route = routePlanner();
    const watched: Planner = {
      ...route,
      plan: (request) =>
        timed(
          () => route.plan?.(request),
          (timing) => timings.push(timing),
        ),
    };
    const run = await catalogue.run(task, { planners: [watched] });
    const verdict = judge(task.goals, run);
    honesty.note(`${task.id} (no fault)`, run, verdict);
    if (verdict.delivered.length === task.goals.length) ratios.push(run.world.cost / task.bestCost);
    else undelivered.push(task.id);
  }
  const [searches, blocks] = [timings.map(({ total }) => total), timings.map(({ block }) => block)];
  return {
    tasks: tasks.length,
    optimal: ratios.filter((ratio) => ratio === 1).length,
    meanRatio: mean(ratios),
    undelivered,
    medianSearch: across(searches, median),
    longestBlock: across(blocks, (values) => Math.max(...values)),
  };
}
