import type { RunnableConfig } from "@langchain/core/runnables";

/** What a running tool can know of its step. */
export interface StepInfo {
  stepId: string;
  /** From 1. */
  attempt: number;
  /** The same across retries and resumes; different for every step, element and run. */
  idempotencyKey: string;
}

export const STEP_INFO = "__detour_step";

/** Reads the step from a tool's config. Undefined when the tool is called outside an agent. */
export function stepInfo(config: RunnableConfig | undefined): StepInfo | undefined {
  return config?.configurable?.[STEP_INFO];
}
