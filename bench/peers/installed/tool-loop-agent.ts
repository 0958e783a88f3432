import { readFileSync, writeFileSync } from "node:fs";
import { createOpenAI } from "@ai-sdk/openai";
import {
  isStepCount,
  type ModelMessage,
  type ToolApprovalResponse,
  ToolLoopAgent,
  type ToolSet,
  tool,
} from "ai";
import { API_KEY, ASKS_AGAIN, type Ended, MODEL, NO_LIMIT, type Runtime } from "../runtimes/runtime.js";

export const runtime: Runtime = ({ baseURL, tools, unlimited, toolTimeoutMs, approval, saveTo }) => {
  const toolSet: ToolSet = Object.fromEntries(
    tools.map(({ name, description, input, output, run }) => [
      name,
      tool({
        description,
        inputSchema: input,
        outputSchema: output,
        execute: async (args, { abortSignal }): Promise<unknown> => run(args, abortSignal),
      }),
    ]),
  );
  // It has no checkpoints, but the messages at a pause for approval can be saved.
  const guarded = tools.filter(({ effect }) => effect === "write" && (approval || saveTo));
  const agent = new ToolLoopAgent({
    model: createOpenAI({ apiKey: API_KEY, baseURL }).chat(MODEL),
    tools: toolSet,
    ...(guarded.length > 0 && {
      toolApproval: Object.fromEntries(guarded.map(({ name }) => [name, "user-approval" as const])),
    }),
    ...(unlimited && { stopWhen: isStepCount(NO_LIMIT) }),
  });
  const timeout = toolTimeoutMs ? { toolMs: toolTimeoutMs } : undefined;

  /** `approved` is the conversation with every request approved. */
  async function invoke(
    messages: ModelMessage[],
    abortSignal: AbortSignal,
  ): Promise<Ended & { approved: ModelMessage[] }> {
    const { text, content, responseMessages, stoppedBy, finishReason } = await agent.generate({
      messages,
      abortSignal,
      timeout,
    });
    const approvals = content.flatMap((part): ToolApprovalResponse[] =>
      part.type === "tool-approval-request"
        ? [{ type: "tool-approval-response", approvalId: part.approvalId, approved: true }]
        : [],
    );
    const stop = `returns with \`${stoppedBy === "model" ? finishReason : stoppedBy}\``;
    return {
      ending: approvals.length > 0 ? ASKS_AGAIN : finishReason === "stop" ? undefined : stop,
      answer: text,
      handed: responseMessages,
      approved: [...messages, ...responseMessages, { role: "tool", content: approvals }],
    };
  }

  return {
    async run(objective, signal) {
      const first = await invoke([{ role: "user", content: objective }], signal);
      if (first.ending !== ASKS_AGAIN) return first;
      if (saveTo) writeFileSync(saveTo, JSON.stringify(first.approved));
      return invoke(first.approved, signal);
    },
    resume: (signal) => invoke(JSON.parse(readFileSync(saveTo ?? "", "utf8")), signal),
  };
};
