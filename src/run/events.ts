import type { DetourEvent } from "../core/events.js";
import { extended } from "../core/json.js";
import { type Extent, preview } from "../core/preview.js";
import type { Redactor } from "../core/redact.js";
import type { StepReport } from "../core/report.js";
import type { Entry } from "../memory/entries.js";
import { failureOf, redactFailure } from "../memory/failure-log.js";
import type { Ledger } from "../memory/ledger.js";
import { failedCalls, isWriteInDoubt, type Task } from "../memory/task.js";

const BRIEF: Extent = { text: 80, items: 2, keys: 6, depth: 2 };

export function stepStatus(task: Task): StepReport["status"] {
  const { status } = task;
  if (status === "done" || status === "defaulted" || status === "undone" || status === "distrusted")
    return status;
  if (isWriteInDoubt(task)) return "inDoubt";
  return failedCalls(task).length > 0 ? "failed" : "skipped";
}

function ofStep({ step }: Task): { step: string; goal: string; tool: string } {
  return { step: step.id, goal: step.goal, tool: step.tool };
}

function endEvents(task: Task, redactor: Redactor, previews: boolean): DetourEvent[] {
  if (task.status === "running") return [];
  const end = { type: "stepEnd", ...ofStep(task), status: stepStatus(task) } as const;
  if (task.failure && task.status === "failed")
    return [end, { type: "failure", failure: redactFailure(failureOf(task.failure), redactor) }];
  if (!previews) return [end];
  return [extended(end, { preview: preview(task.result?.value, BRIEF, (value) => redactor.value(value)) })];
}

/** What listeners are told of an entry that has just been applied. */
export function eventsOf(entry: Entry, ledger: Ledger, redactor: Redactor, previews: boolean): DetourEvent[] {
  switch (entry.type) {
    case "plan": {
      const goals = [...ledger.goals.values()].map(({ goal: { id, description, wants } }) => ({
        id,
        description,
        wants,
      }));
      const steps = entry.revision.agendas.flatMap(([goal]) =>
        ledger.goal(goal).agenda.map(({ step }) => step),
      );
      return [{ type: "plan", ...redactor.value({ goals, steps }), more: entry.revision.more === true }];
    }
    case "proposal":
    case "detour":
      return [{ type: "detour", detour: redactor.value(entry.detour) }];
    case "undoEnd":
      return ledger.task(entry.task).status === "undone"
        ? endEvents(ledger.task(entry.task), redactor, false)
        : [];
    case "open":
    case "result":
      return endEvents(ledger.task(entry.task), redactor, previews);
    case "start":
    case "fault": {
      const task = ledger.task(entry.task);
      const element = task.step.forEach ? { element: entry.element } : {};
      const call = { attempt: ledger.call(entry).attempts, ...ofStep(task), ...element };
      if (entry.type === "start") return [{ type: "stepStart", ...call }];
      if (entry.settleAt !== undefined) return [];
      if (entry.retryAt === undefined) return endEvents(task, redactor, previews);
      const { kind, message } = entry.fault;
      return [
        { type: "retry", ...call, kind, message: redactor.text(message), delayMs: entry.retryAt - entry.at },
      ];
    }
    default:
      return [];
  }
}
