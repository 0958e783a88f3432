import type { DetourReport, Report, StepReport } from "./report.js";
import type { Failure, Goal, Step } from "./shapes.js";

interface OfStep {
  step: string;
  goal: string;
  tool: string;
}

interface OfCall extends OfStep {
  attempt: number;
  /** The index in the array, if the step has `forEach`. */
  element?: number;
}

/** What a run sends on LangGraph's `custom` stream. Credentials are redacted. */
export type DetourEvent =
  | { type: "plan"; goals: Pick<Goal, "id" | "description" | "wants">[]; steps: Step[]; more: boolean }
  | ({ type: "stepStart" } & OfCall)
  | ({ type: "stepEnd"; status: StepReport["status"]; preview?: unknown } & OfStep)
  | ({ type: "retry"; kind: Failure["kind"]; message: string; delayMs: number } & OfCall)
  | { type: "failure"; failure: Failure }
  | { type: "detour"; detour: DetourReport }
  | { type: "bestEffort"; goal: string; why: string; defaulted: string[]; skipped: string[] }
  | { type: "report"; report: Report };
