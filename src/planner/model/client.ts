import type { BaseMessage } from "@langchain/core/messages";
import { isGraphBubbleUp } from "@langchain/langgraph";
import { Stop, UserError } from "../../core/errors.js";
import { clip } from "../../core/json.js";
import { retryDelay } from "../../resilience/backoff.js";
import { sleep } from "../../resilience/deadline.js";
import { modesOf, prepare } from "./modes.js";
import { promptLength, send } from "./send.js";
import { refusesMode, smallerRoom } from "./server-errors.js";
import { type Candidate, candidates, type Target } from "./target.js";
import type { Mode, ModelHost, ModelOption, ModelReply, ModelRequest } from "./types.js";

export type { ModelHost, ModelOption, ModelReply, ModelRequest, ReplyShape } from "./types.js";

const MAX_SHRINKS = 3;

/** A reply failed after part of it had reached a listener, so it cannot be asked for again. */
export class BrokenOff extends Stop {}

type Outcome = { reply: ModelReply } | { why: string };

/** A request's messages, built again in less room each time that they overflow the model's context. */
class Prompt {
  messages: BaseMessage[];
  private room = Infinity;
  private shrinks = 0;

  constructor(private readonly request: ModelRequest) {
    this.messages = request.messages(undefined);
  }

  /** Returns false if it can get no shorter. */
  shrink(overflow: unknown): boolean {
    if (++this.shrinks > MAX_SHRINKS) return false;
    const before = promptLength(this.messages);
    this.room = smallerRoom(overflow, Math.min(this.room, before));
    this.messages = this.request.messages(this.room);
    return promptLength(this.messages) < before;
  }
}

/** Asks the models of the `model` option, and is the only layer that retries them. */
export class ModelClient {
  private readonly models: Candidate[];
  /** The modes that each server has turned down. */
  private readonly refusedModes = new Map<string, Mode[]>();

  constructor(option: ModelOption) {
    this.models = candidates(option);
  }

  /** Throws `Stop` on a refusal, or when every model has failed. */
  async ask(request: ModelRequest, host: ModelHost): Promise<ModelReply> {
    const failures: string[] = [];
    for (const model of this.models) {
      if (host.dropped.has(model.label)) continue;
      const outcome = await this.askOne(model, request, host);
      if ("reply" in outcome) return outcome.reply;
      failures.push(`The model ${model.label} failed: ${outcome.why}`);
      // The last model stays, so that one failed request does not doom the run's later ones.
      const hasFallback = model !== this.models.at(-1);
      if (hasFallback && !host.dropped.has(model.label)) host.drop(model.label, outcome.why);
    }
    throw new Stop("modelError", failures.join("\n") || "Every model has already failed in this run.");
  }

  private async askOne({ label, open }: Candidate, request: ModelRequest, host: ModelHost): Promise<Outcome> {
    let target: Target;
    try {
      target = await open(host.config);
    } catch (error) {
      rethrowIfNoFailure(error, host);
      return { why: host.diagnose(error).message };
    }
    const modes = request.shape ? modesOf(target.model) : [];
    // A server may refuse only the user's schema, which says nothing of the library's own.
    const memo = `${label} ${request.name === "answer"}`;
    const refused = [...(this.refusedModes.get(memo) ?? [])];
    const prompt = new Prompt(request);
    let attempt = 1;

    for (;;) {
      const mode = modes.find((each) => !refused.includes(each)) ?? "text";
      const prepared = prepare(target.model, mode, request.shape);
      if (!prepared) {
        refused.push(mode);
        continue;
      }
      const sent = await send(target, prepared, prompt.messages, request, host);
      if (sent.kind === "refusal") throw refusal(label, sent.words);
      if (sent.kind === "reply") {
        if (request.shape) this.refusedModes.set(memo, refused);
        return { reply: sent.reply };
      }

      rethrowIfNoFailure(sent.error, host);
      const { kind, message, retryable, retryAfterMs } = host.diagnose(sent.error);
      if (kind === "refusal") throw refusal(label, message);
      if (sent.shown) {
        throw new BrokenOff(
          "modelError",
          `The model ${label} failed after part of its reply was streamed: ${message}`,
        );
      }
      const modeRefused = mode === "text" ? "no" : refusesMode(sent.error, kind);
      if (kind === "contextOverflow") {
        if (!prompt.shrink(sent.error)) return { why: message };
      } else if (modeRefused === "yes") {
        refused.push(mode);
        this.refusedModes.set(memo, [...refused]);
      } else if (modeRefused === "perhaps") {
        // An error that does not name the mode gets one more try, in the mode that no server refuses.
        refused.push(...modes.filter((each) => each !== "text"));
      } else {
        const delay = retryable
          ? retryDelay(host.retry, attempt++, retryAfterMs, host.env.random())
          : undefined;
        if (delay === undefined) return { why: message };
        await sleep(delay, host.signal, host.env);
      }
    }
  }
}

function refusal(label: string, words: string): Stop {
  return new Stop("refusal", `The model ${label} refused: ${clip(words, 500)}`);
}

/** An abort, an interrupt, a limit or misuse is not the model's failure, and no retry or fallback mends it. */
function rethrowIfNoFailure(error: unknown, host: ModelHost): void {
  host.signal?.throwIfAborted();
  if (error instanceof UserError || error instanceof Stop || isGraphBubbleUp(error ?? undefined)) throw error;
}
