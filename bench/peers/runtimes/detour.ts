import { MemorySaver } from "@langchain/langgraph";
import { createDetourAgent, withTraits } from "detour-planner";
import { approve, chatModel, langchainTool, THREAD } from "./langchain.js";
import { ASKS_AGAIN, type Ended, NO_LIMIT, type Runtime } from "./runtime.js";

export const runtime: Runtime = async ({ baseURL, tools, unlimited, toolTimeoutMs, approval, saveTo }) => {
  const saved = saveTo ? await (await import("detour-planner/sqlite")).openSqlite(saveTo) : undefined;
  const agent = createDetourAgent({
    model: chatModel(baseURL),
    tools: tools.map((spec) => {
      const { effect, output } = spec;
      const plain = langchainTool(spec);
      return effect ? withTraits(plain, { effect, output, approval: approval && effect === "write" }) : plain;
    }),
    limits: { ...(unlimited && { maxTurns: NO_LIMIT }), ...(toolTimeoutMs && { toolTimeoutMs }) },
    checkpointer: saved?.checkpointer ?? (approval ? new MemorySaver() : undefined),
  });

  async function invoke(input: Parameters<typeof agent.invoke>[0], signal: AbortSignal): Promise<Ended> {
    const output = await agent.invoke(input, { ...THREAD, signal });
    if (agent.isInterrupted(output)) return { ending: ASKS_AGAIN, handed: output };
    const { status, stopReason, steps, answer } = (output as Awaited<ReturnType<typeof agent.invoke>>).report;
    const reasons = [
      ...(stopReason === "done" ? [] : [`\`${stopReason}\``]),
      ...(steps.some((step) => step.status === "inDoubt") ? ["`inDoubt`"] : []),
    ];
    const ending = status === "completed" ? undefined : [`reports \`${status}\``, ...reasons].join(", ");
    return { ending, answer, handed: output };
  }

  return {
    async run(objective, signal) {
      const first = await invoke({ objective }, signal);
      return first.ending === ASKS_AGAIN ? invoke(approve(), signal) : first;
    },
    resume: (signal) => invoke(null, signal),
  };
};
