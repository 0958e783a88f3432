import type { Mode } from "../fault-modes.js";
import type { DataSet } from "./data.js";
import { calledAgain, judge } from "./judge.js";
import { replay } from "./replay.js";

export interface Score {
  mode: string;
  cases: number;
  calledAgain: number;
  rounds: number;
  depth: number;
  /** One line for each case with a wrong outcome. */
  wrong: string[];
}

/** Replays every runnable task, with each of its steps in turn as the victim. */
export async function score({ tasks, tools }: DataSet, mode: Mode | undefined): Promise<Score> {
  const name = mode ? `${mode.kind}, ${mode.lasts}` : "no fault";
  const total: Score = { mode: name, cases: 0, calledAgain: 0, rounds: 0, depth: 0, wrong: [] };
  for (const task of tasks.filter((one) => one.runnable)) {
    for (const fault of mode ? task.steps.map(({ id }) => ({ ...mode, victim: id })) : [undefined]) {
      const problems = await replay(task, tools, fault).then(
        (run) => {
          total.calledAgain += calledAgain(run.calls);
          total.rounds += run.rounds;
          return judge(task, fault, run);
        },
        (error: unknown) => [`threw ${String(error)}`],
      );
      total.cases += 1;
      total.depth += task.depth;
      if (problems.length > 0)
        total.wrong.push(`${task.id} (${name}${fault ? ` in ${fault.victim}` : ""}): ${problems.join("; ")}`);
    }
  }
  return total;
}
