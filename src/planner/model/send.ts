import { BaseCallbackHandler, type HandleLLMNewTokenCallbackFields } from "@langchain/core/callbacks/base";
import type { Callbacks } from "@langchain/core/callbacks/manager";
import type { AIMessageChunk, BaseMessage } from "@langchain/core/messages";
import { ensureConfig, mergeConfigs } from "@langchain/core/runnables";
import { withDeadline } from "../../resilience/deadline.js";
import { hidden } from "./hidden.js";
import { asAIMessage, refusalOf, textOf, toReply, usageOf } from "./message.js";
import type { Prepared } from "./modes.js";
import type { Target } from "./target.js";
import type { ModelHost, ModelReply, ModelRequest, TokenUsage } from "./types.js";

export type Sent =
  | { kind: "reply"; reply: ModelReply }
  | { kind: "refusal"; words: string }
  /** `shown` means that a listener already has part of the text. */
  | { kind: "error"; error: unknown; shown: boolean };

export function promptLength(messages: BaseMessage[]): number {
  return messages.reduce((sum, message) => sum + textOf(message).length, 0);
}

/** Makes exactly one request, under the deadline, and accounts for it. */
export async function send(
  target: Target,
  { runnable, options, notes }: Prepared,
  messages: BaseMessage[],
  request: ModelRequest,
  host: ModelHost,
): Promise<Sent> {
  // Only these are passed on: the rest, the run's context included, would become the model's call options.
  const { callbacks, tags, metadata, configurable } = ensureConfig(host.config);
  const watcher = new TokenWatcher();
  const merged = mergeConfigs(target.config, { callbacks, tags, metadata, configurable });
  const config = request.visible ? mergeConfigs(merged, { callbacks: [watcher] }) : hidden(merged);
  const call = { ...config, ...options, runName: request.name, maxRetries: 0, timeout: undefined };

  host.signal?.throwIfAborted();
  host.beforeCall();
  const sentAt = host.env.now();
  const account = (usage: TokenUsage): void =>
    host.onCall(usage, { name: request.name, ms: host.env.now() - sentAt });
  let reply: ModelReply;
  try {
    const invoke = (signal: AbortSignal): Promise<unknown> => runnable.invoke(messages, { ...call, signal });
    const output = await withDeadline(invoke, target.timeoutMs, host.signal, host.env);
    reply = toReply(asAIMessage(output), notes, request.shape);
  } catch (error) {
    account(notes.usage ?? { inputTokens: 0, outputTokens: 0 });
    if (notes.refusal !== undefined && !host.signal?.aborted)
      return { kind: "refusal", words: notes.refusal };
    const own = (target.model as { callbacks?: Callbacks }).callbacks;
    return { kind: "error", error, shown: watcher.sawText && [config.callbacks, own].some(hasListener) };
  }
  account(usageOf(reply, notes, promptLength(messages)));
  const words = refusalOf(reply.message, notes);
  return words === undefined ? { kind: "reply", reply } : { kind: "refusal", words };
}

/** Notices streamed text without asking for streaming itself. */
class TokenWatcher extends BaseCallbackHandler {
  readonly name = "detour_token_watcher";
  override awaitHandlers = true;
  sawText = false;

  override handleLLMNewToken(token: string, ...rest: unknown[]): void {
    const chunk = (rest[4] as HandleLLMNewTokenCallbackFields | undefined)?.chunk;
    const message = chunk && "message" in chunk ? (chunk.message as Partial<AIMessageChunk>) : undefined;
    if (token || message?.tool_call_chunks?.some((part) => part.args)) this.sawText = true;
  }

  override handleChatModelStreamEvent(event: { event: string; delta?: { type: string } }): void {
    if (event.event === "content-block-delta" && event.delta?.type !== "reasoning-delta") this.sawText = true;
  }
}

function hasListener(callbacks: Callbacks | undefined): boolean {
  const handlers = Array.isArray(callbacks) ? callbacks : (callbacks?.handlers ?? []);
  // LangSmith's tracer records tokens under each attempt, and shows them to nobody.
  const listens = (handler: (typeof handlers)[number]): boolean =>
    !(handler instanceof TokenWatcher || ("name" in handler && handler.name === "langchain_tracer")) &&
    Boolean(handler.handleLLMNewToken ?? handler.handleChatModelStreamEvent);
  return handlers.some(listens);
}
