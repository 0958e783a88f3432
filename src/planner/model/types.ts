import type { LanguageModelLike } from "@langchain/core/language_models/base";
import type { AIMessage, BaseMessage } from "@langchain/core/messages";
import type { RunnableConfig } from "@langchain/core/runnables";
import type { Env } from "../../core/env.js";
import type { RetryPolicy } from "../../core/settings.js";
import type { Diagnosis } from "../../resilience/classify.js";

/** A LangChain chat model, or a name for chat completions at `OPENAI_BASE_URL`. */
type ChatModel = string | LanguageModelLike;
/** A model, or several to try in order. */
export type ModelOption = ChatModel | ChatModel[];

export interface ReplyShape {
  name: string;
  description: string;
  /** JSON Schema. It may hold free-form objects, so it is never sent in strict mode. */
  schema: Record<string, unknown>;
}

export interface ModelRequest {
  /** The run name that callbacks see. */
  name: string;
  /** Builds the prompt. After a context overflow, `room` is the number of characters it should fit in. */
  messages(room: number | undefined): BaseMessage[];
  /** Asks for JSON of this shape. The prompt must describe it too, and contain the word JSON. */
  shape?: ReplyShape;
  /** Lets the tokens reach LangGraph's `messages` stream. */
  visible?: boolean;
}

export interface ModelReply {
  /** The content, or the raw arguments of the tool call. */
  text: string;
  cutOff: boolean;
  message: AIMessage;
}

export interface TokenUsage {
  inputTokens: number;
  outputTokens: number;
}

/** What a run lends to the client. */
export interface ModelHost {
  config: RunnableConfig;
  signal: AbortSignal | undefined;
  env: Env;
  retry: RetryPolicy;
  diagnose(error: unknown): Diagnosis;
  /** Called before every request, retries included; throws `Stop` at a limit. */
  beforeCall(): void;
  /** Called once for every request sent, failed ones included. */
  onCall(usage: TokenUsage, call: { name: string; ms: number }): void;
  /** Labels of the models that this run has given up on. */
  dropped: ReadonlySet<string>;
  drop(label: string, why: string): void;
}

/** The ways to ask for JSON. */
export type Mode = "jsonSchema" | "toolCall" | "jsonObject" | "text";

/** What a server said that LangChain's message leaves out. */
export interface WireNotes {
  refusal?: string;
  finishReason?: string;
  usage?: TokenUsage;
}
