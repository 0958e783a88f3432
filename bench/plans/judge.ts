import { isDeepStrictEqual } from "node:util";
import type { RunnableTask } from "./data.js";
import { type Call, type Fault, RETRIES, type Replay } from "./replay.js";
import { goalFor } from "./translate.js";

export function calledAgain(calls: readonly Call[]): number {
  return calls.filter(({ step }, at) => calls.slice(0, at).some((call) => call.step === step && !call.failed))
    .length;
}

/** How a replay differs from the right outcome; empty if it does not. */
export function judge(
  task: RunnableTask,
  fault: Fault | undefined,
  { report, calls, rounds }: Replay,
): string[] {
  const wrong: string[] = [];
  const expect = (what: string, actual: unknown, right: unknown): void => {
    if (!isDeepStrictEqual(actual, right))
      wrong.push(`${what}: ${JSON.stringify(actual)}, not ${JSON.stringify(right)}`);
  };
  const down = fault?.lasts === "permanent" ? task.steps.find(({ id }) => id === fault.victim) : undefined;
  const { skipped, lostResults } = down?.ifDown ?? { skipped: [], lostResults: [] };

  expect("wrong calls", calls.filter(({ step }) => step === undefined).length, 0);
  for (const { id } of task.steps) {
    const unlessDown = skipped.includes(id) ? "skipped" : "done";
    const status = id === down?.id ? "failed" : unlessDown;
    const times = { failed: 1 + RETRIES, skipped: 0, done: id === fault?.victim ? 2 : 1 }[status];
    expect(`calls of ${id}`, calls.filter(({ step }) => step === id).length, times);
    expect(`status of ${id}`, report.steps.find((step) => step.id === id)?.status, status);
  }
  for (const [part, value] of Object.entries(task.expectedResult)) {
    const goal = report.goals.find(({ id }) => id === goalFor(task, part));
    const lost = lostResults.includes(part);
    const flagged = report.anomalies.some((anomaly) => anomaly.goal === goal?.id);
    expect(`result of "${part}"`, goal?.result, lost ? undefined : value);
    expect(`status of "${part}"`, goal?.status, lost ? "skipped" : "achieved");
    expect(`"${part}" is an anomaly`, flagged, lost);
  }
  const withLoss = report.goals.some(({ status }) => status === "achieved") ? "partial" : "failed";
  expect("status", report.status, down ? withLoss : "completed");
  expect(
    "failure log",
    report.failures.map(({ step, kind }) => [step, kind]),
    down ? [[down.id, fault?.kind === "error" ? "transient" : "badResult"]] : [],
  );
  if (!fault) expect("rounds", rounds, task.depth);
  return wrong;
}
