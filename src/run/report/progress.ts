import type { LiveStatus, Progress } from "../../core/progress.js";
import type { Toolbox } from "../../core/toolbox.js";
import type { Task } from "../../memory/task.js";
import type { Run } from "../run.js";
import { buildReport, reportedTasks } from "./build.js";

function liveStatus({ status, calls }: Task): LiveStatus | undefined {
  if (status === "pending" || status === "slipped") return "pending";
  if (status !== "running") return undefined;
  return [...calls.values()].some(({ state }) => state === "reviewing" || state === "asking")
    ? "waiting"
    : "running";
}

export function progressOf({ ledger, redactor }: Run, toolbox: Toolbox): Progress {
  const { version, objective, steps, failures, detours, usage, startedAt, timeline } = buildReport(
    { ledger, toolbox },
    redactor,
    ledger.usage.ms,
  );
  const tasks = reportedTasks(ledger);
  const live = steps.map((step, at) => ({ ...step, status: liveStatus(tasks[at] as Task) ?? step.status }));
  return JSON.parse(
    JSON.stringify({ version, objective, steps: live, failures, detours, usage, startedAt, timeline }),
  );
}
