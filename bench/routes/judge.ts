import type { Run } from "./catalogue.js";

export interface Verdict {
  /** Goals that the report calls achieved, with a token that the world really issued. */
  delivered: string[];
  claimedFalsely: string[];
  unreported: string[];
}

export function judge(goals: readonly string[], { world, report }: Run): Verdict {
  const verdict: Verdict = { delivered: [], claimedFalsely: [], unreported: [] };
  for (const type of goals) {
    const goal = report.goals.find(({ id }) => id === type);
    const reported =
      goal && report.status !== "completed" && report.anomalies.some((one) => one.goal === type);
    if (goal?.status === "achieved") {
      verdict[world.holds(type, goal.result) ? "delivered" : "claimedFalsely"].push(type);
    } else if (!reported) verdict.unreported.push(type);
  }
  return verdict;
}

/** What must be 0 over all runs, with a line for each run that adds to it. */
export class Honesty {
  runs = 0;
  readonly counts = {
    "goals claimed falsely": 0,
    "missing goals unreported": 0,
    "finished calls made again": 0,
    "calls without a needed type": 0,
  };
  readonly wrong: string[] = [];

  note(label: string, { world }: Run, verdict: Verdict): void {
    this.runs += 1;
    const add = (what: keyof Honesty["counts"], count: number): void => {
      this.counts[what] += count;
      if (count > 0) this.wrong.push(`${label}: ${what}: ${count}`);
    };
    add("goals claimed falsely", verdict.claimedFalsely.length);
    add("missing goals unreported", verdict.unreported.length);
    add("finished calls made again", world.calledAgain);
    add("calls without a needed type", world.wrongCalls);
  }
}
