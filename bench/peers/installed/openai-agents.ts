import { readFileSync, writeFileSync } from "node:fs";
import {
  Agent,
  OpenAIProvider,
  Runner,
  RunState,
  setTraceProcessors,
  setTracingDisabled,
  tool,
} from "@openai/agents";
import { API_KEY, ASKS_AGAIN, type Ended, MODEL, NO_LIMIT, type Runtime } from "../runtimes/runtime.js";

// By default every run's trace is sent to OpenAI.
setTracingDisabled(true);
setTraceProcessors([]);

export const runtime: Runtime = ({
  baseURL,
  tools,
  unlimited,
  toolTimeoutMs,
  approval,
  keepWork,
  saveTo,
}) => {
  const agent = new Agent({
    name: "bench",
    model: MODEL,
    // `outputSchema` is left out, since it is refused on chat completions.
    tools: tools.map(({ name, description, input, effect, run }) =>
      tool({
        name,
        description,
        parameters: input,
        timeoutMs: toolTimeoutMs,
        // A pause for approval is where a run can be saved.
        needsApproval: effect === "write" && Boolean(approval || saveTo),
        execute: async (args, _context, details) => run(args, details?.signal),
      }),
    ),
  });
  const modelProvider = new OpenAIProvider({ apiKey: API_KEY, baseURL, useResponses: false });
  const runner = new Runner({ modelProvider, tracingDisabled: true });
  type State = RunState<undefined, typeof agent>;

  async function invoke(input: string | State, signal: AbortSignal): Promise<Ended & { state: State }> {
    let ending: string | undefined;
    const handler = ({ error }: { error: Error }): { finalOutput: string } => {
      ending = "returns through `errorHandlers`";
      return { finalOutput: error.message };
    };
    const { finalOutput, interruptions, history, state } = await runner.run(agent, input, {
      signal,
      ...(unlimited && { maxTurns: NO_LIMIT }),
      ...(keepWork && { errorHandlers: { default: handler } }),
    });
    return {
      ending: interruptions.length > 0 ? ASKS_AGAIN : ending,
      answer: finalOutput,
      handed: history,
      state,
    };
  }

  function approved(state: State): State {
    for (const request of state.getInterruptions()) state.approve(request);
    return state;
  }

  return {
    async run(objective, signal) {
      const first = await invoke(objective, signal);
      if (first.ending !== ASKS_AGAIN) return first;
      if (saveTo) writeFileSync(saveTo, first.state.toString());
      return invoke(approved(first.state), signal);
    },
    async resume(signal) {
      return invoke(approved(await RunState.fromString(agent, readFileSync(saveTo ?? "", "utf8"))), signal);
    },
  };
};
