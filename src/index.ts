export { ToolFailure, UserError } from "./core/errors.js";
export type { DetourEvent } from "./core/events.js";
export type { InputGuardrail, OutputGuardrail } from "./core/guardrail.js";
export type { Progress } from "./core/progress.js";
export type { Anomaly, Report, StopReason } from "./core/report.js";
export type { Classification, Detour, Effect, Failure, Goal, Plan, Step } from "./core/shapes.js";
export {
  DetourError,
  InputGuardrailError,
  MaxTurnsExceededError,
  ModelBehaviorError,
  ModelRefusalError,
  OutputGuardrailError,
} from "./core/strict.js";
export type { ToolInfo } from "./core/toolbox.js";
export { type StepInfo, type Traits, withTraits } from "./core/traits.js";
export { createDetourAgent, type DetourAgent, type DetourInput, type DetourOutput } from "./graph/agent.js";
export { agentTool } from "./graph/agent-tool.js";
export type { DetourAgentOptions } from "./graph/options.js";
export { modelPlanner } from "./planner/model/planner.js";
export { memoryPlanner } from "./planner/remembered/planner.js";
export { routePlanner } from "./planner/route/planner.js";
export type { DetourRequest, Planner, PlanRequest } from "./planner/seam.js";
export { type ReportFormat, renderReport } from "./render/index.js";
export { classifyError } from "./resilience/classify.js";
export { stepInfo } from "./run/step-info.js";
