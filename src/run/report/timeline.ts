import { clip } from "../../core/json.js";
import type { Redactor } from "../../core/redact.js";
import type { Report, Span } from "../../core/report.js";
import type { Ledger } from "../../memory/ledger.js";
import type { Task } from "../../memory/task.js";

// The failure log has the last message in full.
const LONGEST_MESSAGE = 200;

/** `indexOf` gives a task's place in the report's steps. */
export function timelineOf(
  ledger: Ledger,
  indexOf: ReadonlyMap<Task, number>,
  redactor: Redactor,
): Pick<Report, "startedAt" | "timeline"> {
  const { startedAt } = ledger;
  if (startedAt === undefined) return {};
  const spans = ledger.stretches.map(({ kind, from, ms, name, call, fault }): Span => {
    const task = call && ledger.task(call.task);
    // A run that stops fails the calls that wait, which cuts their waits short.
    const failedAt =
      kind === "wait" && call && ledger.call(call).state === "failed" ? task?.lastFaultAt : undefined;
    return {
      kind,
      start: from - startedAt,
      ms: Math.min(ms, (failedAt ?? Infinity) - from),
      step: task && indexOf.get(task),
      element: task?.step.forEach ? call?.element : undefined,
      name,
      error: fault && { kind: fault.kind, message: clip(redactor.text(fault.message), LONGEST_MESSAGE) },
    };
  });
  return { startedAt: new Date(startedAt).toISOString(), timeline: spans.sort((a, b) => a.start - b.start) };
}
