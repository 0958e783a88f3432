import { type StructuredToolInterface, tool } from "@langchain/core/tools";
import { Command } from "@langchain/langgraph";
import { ChatOpenAI } from "@langchain/openai";
import { API_KEY, MODEL, type ToolSpec } from "./runtime.js";

export const THREAD = { configurable: { thread_id: "bench" } };

export function approve(): Command<unknown, never, never> {
  return new Command({ resume: { decisions: [{ type: "approve" }] } });
}

export function chatModel(baseURL: string): ChatOpenAI {
  return new ChatOpenAI({ model: MODEL, apiKey: API_KEY, configuration: { baseURL } });
}

export function langchainTool(
  { name, description, input, run }: ToolSpec,
  timeout?: number,
): StructuredToolInterface {
  return tool(async (args, config) => run(args, config.signal), {
    name,
    description,
    schema: input,
    ...(timeout && { defaultConfig: { timeout } }),
  });
}
