import type { Mode } from "../fault-modes.js";
import type { Catalogue } from "./catalogue.js";
import type { Scenario, Task } from "./data.js";
import { type Honesty, judge } from "./judge.js";

export interface Recovery {
  /** Runs that called a faulty tool. The counts of runs and goals below are of these. */
  struck: number;
  recovered: number;
  goalsExpected: number;
  goalsDelivered: number;
  neverStruck: number;
  /** For each recovered run, the cost of its good calls over the scenario's best. */
  waste: number[];
  /** A line for each run, struck or not, that missed an expected goal. */
  missed: string[];
}

export interface Trial {
  mode: Mode;
  includes(scenario: Scenario): boolean;
  maxDetours: number;
}

export async function scoreRecovery(
  catalogue: Catalogue,
  tasks: readonly Task[],
  { mode, includes, maxDetours }: Trial,
  honesty: Honesty,
): Promise<Recovery> {
  const counts = { struck: 0, recovered: 0, goalsExpected: 0, goalsDelivered: 0, neverStruck: 0 };
  const total: Recovery = { ...counts, waste: [], missed: [] };
  for (const task of tasks) {
    for (const { down, reachable, bestCost } of task.faults.filter(includes)) {
      const label = `${task.id} (${mode.kind}, ${mode.lasts}, in ${down.join(", ")}; maxDetours ${maxDetours})`;
      const run = await catalogue.run(task, { limits: { maxDetours } }, { ...mode, down });
      const verdict = judge(task.goals, run);
      honesty.note(label, run, verdict);
      const expected = mode.lasts === "transient" ? task.goals : reachable;
      const missing = expected.filter((goal) => !verdict.delivered.includes(goal));
      if (missing.length > 0) total.missed.push(`${label}: did not deliver ${missing.join(", ")}`);
      if (run.world.struck.size === 0) {
        total.neverStruck += 1;
        continue;
      }
      total.struck += 1;
      total.goalsExpected += expected.length;
      total.goalsDelivered += expected.length - missing.length;
      if (missing.length > 0) continue;
      total.recovered += 1;
      // A fault that passes leaves the route with no fault open, so that is the one to beat.
      const best = mode.lasts === "transient" ? task.bestCost : bestCost;
      if (best > 0) total.waste.push(run.world.cost / best);
    }
  }
  return total;
}
