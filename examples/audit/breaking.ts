import type { LangGraphRunnableConfig } from "@langchain/langgraph";
import { ToolFailure } from "detour-planner";
import { z } from "zod";

export const TOOL_NAMES = [
  "lock_file",
  "lock_licence",
  "installed_package",
  "installed_licence",
  "licence_text",
  "registry_version",
  "registry_licence",
  "list_dependencies",
] as const;
export type ToolName = (typeof TOOL_NAMES)[number];

export const ContextSchema = z.object({
  break: z
    .array(z.enum(TOOL_NAMES))
    .optional()
    .describe("Tools that fail on purpose in this run. Choose lock_file to watch the agent take a detour."),
});

export function failIfBroken(name: ToolName, { context, configurable }: LangGraphRunnableConfig): void {
  // Some clients send a run's settings as context, and others as configurable.
  if (![context?.break, configurable?.break].flat().includes(name)) return;
  // Not `transient`: that would count as an outage, and later runs in Studio would avoid the tool.
  throw new ToolFailure("broken on purpose", { kind: "unknown", retryable: false, mayHaveApplied: false });
}
