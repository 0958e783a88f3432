import type { BaseMessage } from "@langchain/core/messages";
import { z } from "zod";
import type { Report } from "./report.js";
import { callback } from "./settings.js";
import type { ToolData } from "./traits.js";

/** What a guardrail returns. `outputInfo` goes into the report. */
export interface GuardrailVerdict {
  tripwireTriggered: boolean;
  outputInfo?: unknown;
}

interface Subject {
  messages: readonly BaseMessage[];
  context: ToolData;
  signal: AbortSignal;
}

export interface InputSubject extends Subject {
  /** The objective. */
  input: string;
  facts: Record<string, unknown>;
}

export interface OutputSubject extends Subject {
  /** The answer. */
  output: string;
  structuredResponse?: ToolData;
  report: Report;
}

type Execute<T> = (subject: T) => GuardrailVerdict | Promise<GuardrailVerdict>;

const name = z.string().min(1);
const InputGuardrailSchema = z.strictObject({
  name,
  execute: callback<Execute<InputSubject>>(),
  runInParallel: z.boolean().optional(),
});
const OutputGuardrailSchema = z.strictObject({ name, execute: callback<Execute<OutputSubject>>() });

/** Checks the objective before any tool runs. With `runInParallel`, planning does not wait for it. */
export type InputGuardrail = z.infer<typeof InputGuardrailSchema>;
/** Checks the answer before anyone sees it. */
export type OutputGuardrail = z.infer<typeof OutputGuardrailSchema>;

export const GuardrailsSchema = z.strictObject({
  input: z.array(InputGuardrailSchema).readonly().default([]),
  output: z.array(OutputGuardrailSchema).readonly().default([]),
});
export type Guardrails = z.output<typeof GuardrailsSchema>;
