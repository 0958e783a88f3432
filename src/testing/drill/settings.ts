import { z } from "zod";
import { isRecord } from "../../core/json.js";
import type { StubReply } from "../stub-tool.js";

export const SettingsSchema = z.strictObject({
  /** By tool name, a `stubTool` or one reply to use in place of the tool, which keeps its schema and traits. */
  stubs: z.custom<Record<string, StubReply>>(isRecord, "expected { toolName: stub or reply }").default({}),
  /** Tools that are really called, in every run, though they are not declared `read`. */
  allow: z.array(z.string()).readonly().default([]),
  /** The `context` of every run. */
  context: z.custom<Record<string, unknown>>(isRecord, "expected an object").optional(),
  signal: z.instanceof(AbortSignal).optional(),
  /** Whether to print the table. */
  print: z.boolean().default(true),
});
/** The third argument of `drill`. */
export type DrillSettings = z.input<typeof SettingsSchema>;
export type Settings = z.output<typeof SettingsSchema>;
