import type { Report, StepReport } from "../core/report.js";
import type { Toolbox } from "../core/toolbox.js";
import type { Task } from "../memory/task.js";
import { buildReport, reportedTasks } from "./report/build.js";
import type { Run } from "./run.js";

type LiveStatus = StepReport["status"] | "pending" | "running" | "waiting";

/** How far a run has come. A step that is `running` in a crashed run will be in doubt, unless it only reads. */
export interface Progress extends Pick<Report, "version" | "failures" | "detours" | "usage"> {
  steps: (Omit<StepReport, "status"> & { status: LiveStatus })[];
}

function liveStatus({ status, calls }: Task): LiveStatus | undefined {
  if (status === "pending" || status === "slipped") return "pending";
  if (status !== "running") return undefined;
  return [...calls.values()].some(({ state }) => state === "reviewing" || state === "asking")
    ? "waiting"
    : "running";
}

export function progressOf({ ledger, redactor }: Run, toolbox: Toolbox): Progress {
  const { version, steps, failures, detours, usage } = buildReport(
    { ledger, toolbox },
    redactor,
    ledger.usage.ms,
  );
  const tasks = reportedTasks(ledger);
  const live = steps.map((step, at) => ({ ...step, status: liveStatus(tasks[at] as Task) ?? step.status }));
  return JSON.parse(JSON.stringify({ version, steps: live, failures, detours, usage }));
}
