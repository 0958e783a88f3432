import type { BaseChatModel } from "@langchain/core/language_models/chat_models";
import type { StructuredToolInterface } from "@langchain/core/tools";
import { createDetourAgent } from "detour-planner";
import { createAgent, modelRetryMiddleware, toolRetryMiddleware } from "langchain";

/** Runs an objective and gives the final answer. */
type Runtime = (model: BaseChatModel, tools: StructuredToolInterface[], objective: string) => Promise<string>;

const systemPrompt = "Use the tools to do what the user asks. If something could not be done, say so.";
const RETRIES = 2;
const FIRST_DELAY_MS = 20;

/** A timeout has no status, so the middleware does not repeat a write that may have happened. */
function isTransient(error: Error): boolean {
  const status = Number(Reflect.get(error, "status"));
  return status === 429 || status >= 500;
}

export const RUNTIMES = {
  async detour(model, tools, objective) {
    const retry = { retries: RETRIES, initialDelayMs: FIRST_DELAY_MS };
    const agent = createDetourAgent({ model, tools, systemPrompt, retry });
    const { messages } = await agent.invoke({ messages: [{ role: "user", content: objective }] });
    return messages.at(-1)?.text ?? "";
  },

  async createAgent(model, tools, objective) {
    const retry = { maxRetries: RETRIES, initialDelayMs: FIRST_DELAY_MS, retryOn: isTransient };
    const middleware = [
      // The default message names only the error's class, which leaves the model nothing to act on.
      toolRetryMiddleware({ ...retry, onFailure: (error) => `The tool failed: ${error.message}` }),
      modelRetryMiddleware({ ...retry, onFailure: "error" }),
    ];
    const agent = createAgent({ model, tools, systemPrompt, middleware });
    const { messages } = await agent.invoke(
      { messages: [{ role: "user", content: objective }] },
      { recursionLimit: 1000 },
    );
    return messages.at(-1)?.text ?? "";
  },
} satisfies Record<string, Runtime>;

export type RuntimeName = keyof typeof RUNTIMES;
export const RUNTIME_NAMES = Object.keys(RUNTIMES) as RuntimeName[];
