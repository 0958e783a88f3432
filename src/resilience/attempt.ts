import { types } from "node:util";
import type { RunnableConfig } from "@langchain/core/runnables";
import type { StructuredToolInterface } from "@langchain/core/tools";
import type { Env } from "../core/env.js";
import { ToolFailure } from "../core/errors.js";
import type { Fault } from "../core/fault.js";
import { copyOf, extended, type JsonObject } from "../core/json.js";
import type { Limits } from "../core/settings.js";
import { type Effect, isWrite } from "../core/shapes.js";
import type { Tool } from "../core/toolbox.js";
import { variantOf } from "../core/traits.js";
import { diagnose } from "./classify.js";
import { isControlFlow } from "./control-flow.js";
import { DeadlineError, withDeadline } from "./deadline.js";
import { badResult, type Classify, diagnoseWith, thrownFault } from "./faults.js";
import { type Inspection, inspect, type Result } from "./inspect.js";
import { heardToTheEnd, noteRunning } from "./late.js";

export interface Attempt {
  tool: Tool;
  args: JsonObject;
  effect: Effect | undefined;
  config: RunnableConfig;
  signal: AbortSignal;
  /** The idempotency key, under which a write that outlives the attempt is noted. */
  key: string;
}

export type Outcome =
  | { type: "result"; result: Result }
  | { type: "fault"; fault: Fault; error?: unknown }
  /** An interrupt, or another of LangGraph's signals that travel as errors. */
  | { type: "bubble"; error: unknown };

/** LangChain hands over an artifact only in a ToolMessage, whose content it turns into text. */
async function invokeRaw(
  runnable: StructuredToolInterface,
  args: JsonObject,
  config: RunnableConfig,
): Promise<{ content: unknown; artifact?: unknown }> {
  // `invoke` would run the tool on `args.args`, which nobody has checked or approved.
  if (args.type === "tool_call") {
    const message = 'Not sent: LangChain takes arguments whose `type` is "tool_call" for a whole tool call';
    throw new ToolFailure(message, { kind: "invalidInput", retryable: false, mayHaveApplied: false });
  }
  if (Reflect.get(runnable, "responseFormat") !== "content_and_artifact") {
    return { content: await runnable.invoke(args, config) };
  }
  const pair: unknown = await variantOf(runnable, { responseFormat: "content" }).invoke(args, config);
  if (Array.isArray(pair) && pair.length === 2) return { content: pair[0], artifact: pair[1] };
  throw new TypeError('A "content_and_artifact" tool must return [content, artifact]');
}

/** Even looking at a thrown Proxy can throw. */
function safeToRead(thrown: unknown): unknown {
  return types.isProxy(thrown) ? new Error(diagnose(thrown, 0).message) : thrown;
}

/** One guarded call of a tool. It ends by its deadline and never throws. */
export async function attempt(
  { tool, args, effect, config, signal, key }: Attempt,
  { limits, classify, env }: { limits: Limits; classify?: Classify; env: Env },
): Promise<Outcome> {
  let running: Promise<Inspection> | undefined;
  const call = async (own: AbortSignal): Promise<Inspection> => {
    const runnable = isWrite(effect) ? heardToTheEnd(tool.runnable) : tool.runnable;
    // The arguments share parts with earlier results, which a tool must not be able to change.
    const returned = await invokeRaw(runnable, copyOf(args), extended(config, { signal: own }));
    return inspect(tool, returned, args, limits.maxResultBytes);
  };
  const start = (own: AbortSignal): Promise<Inspection> => {
    running = call(own);
    return running;
  };
  try {
    const result = await withDeadline(start, tool.traits.timeoutMs ?? limits.toolTimeoutMs, signal, env);
    if ("problem" in result)
      return {
        type: "fault",
        fault: {
          ...badResult(result.problem, effect, result.retryable),
          outage: result.outage,
          retryAfterMs: result.retryAfterMs,
        },
      };
    return { type: "result", result };
  } catch (thrown) {
    const error = safeToRead(thrown);
    if (isControlFlow(error)) return { type: "bubble", error };
    const cutOff = error instanceof DeadlineError;
    if (running && isWrite(effect) && (cutOff || signal.aborted)) {
      noteRunning(
        key,
        running.then(
          (late) => ("problem" in late ? undefined : late),
          () => undefined,
        ),
      );
    }
    const fault = thrownFault(diagnoseWith(classify, error, env.now()), effect);
    return { type: "fault", fault: cutOff ? { ...fault, mayHaveApplied: true, cutOff } : fault, error };
  }
}
