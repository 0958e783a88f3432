import type { Env } from "../core/env.js";
import type { Limits, RetryPolicy } from "../core/settings.js";
import type { Toolbox } from "../core/toolbox.js";
import type { ModelClient } from "../planner/model/client.js";
import type { Planner } from "../planner/seam.js";
import type { Classify } from "../resilience/faults.js";

/** An agent's options, checked and with their defaults filled in. */
export interface Setup {
  toolbox: Toolbox;
  model?: ModelClient;
  /** Asked in order for plans. */
  planners: Planner[];
  /** Asked in order for detours. */
  ladder: Planner[];
  /** Some planner can work from an objective alone. */
  plansFreely: boolean;
  systemPrompt?: string;
  classify?: Classify;
  retry: RetryPolicy;
  limits: Limits;
  env: Env;
}
