import type { Report, StepReport } from "./report.js";

export type LiveStatus = StepReport["status"] | "pending" | "running" | "waiting";

/** How far a run has come. A step that is `running` in a crashed run will be in doubt, unless it only reads. */
export interface Progress
  extends Pick<
    Report,
    "version" | "objective" | "failures" | "detours" | "usage" | "startedAt" | "timeline"
  > {
  steps: (Omit<StepReport, "status"> & { status: LiveStatus })[];
}
