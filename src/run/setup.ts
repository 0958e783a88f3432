import type { Env } from "../core/env.js";
import type { Guardrails } from "../core/guardrail.js";
import type { Anomaly, Report, StopReason } from "../core/report.js";
import type { Limits, RetryPolicy } from "../core/settings.js";
import type { Toolbox } from "../core/toolbox.js";
import type { UserSchema } from "../core/user-schema.js";
import type { ToolHealth } from "../memory/health.js";
import type { ModelClient } from "../planner/model/client.js";
import type { ResponseFormat } from "../planner/model/structured.js";
import type { Planner } from "../planner/seam.js";
import type { Classify } from "../resilience/faults.js";

/** Returns true or nothing to accept a report, or the reason to plan again. */
export type Verify = (report: Report) => boolean | string | undefined | Promise<boolean | string | undefined>;
/** Returns the answer for a run that stopped, or nothing to keep the one that it has. */
export type ErrorHandler = (report: Report) => string | undefined | Promise<string | undefined>;

/** An agent's options, checked and with their defaults filled in. */
export interface Setup {
  toolbox: Toolbox;
  /** What the tools' source has to tell every run, such as an MCP server that did not start. */
  notices: readonly Anomaly[];
  model?: ModelClient;
  /** Asked in order for plans. */
  planners: Planner[];
  /** Asked in order for detours. */
  ladder: Planner[];
  /** Some planner can work from an objective alone. */
  plansFreely: boolean;
  systemPrompt?: string;
  responseFormat?: ResponseFormat;
  contextSchema?: UserSchema;
  guardrails: Guardrails;
  verify?: Verify;
  errorHandlers: Partial<Record<StopReason, ErrorHandler>>;
  strict: boolean;
  classify?: Classify;
  retry: RetryPolicy;
  limits: Limits;
  /** Shared by all runs of the agent. */
  health: ToolHealth;
  env: Env;
}
