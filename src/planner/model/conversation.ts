import { AIMessage, type BaseMessage, HumanMessage, SystemMessage } from "@langchain/core/messages";
import { clip } from "../../core/json.js";
import { textOf } from "./message.js";
import { paragraphs } from "./show.js";

/** Marks the reply to an input that a guardrail blocked. */
export const BLOCKED_INPUT = "detour_blocked_input";

export interface PromptParts {
  /** The same for every run, so that a provider's cache hits. */
  stable: string;
  systemPrompt?: string;
  /** The thread's messages, which end with the objective. */
  thread: readonly BaseMessage[];
  /** The last user message. */
  ask: string;
  /** The characters that earlier turns may take. */
  room: number;
}

/** Earlier turns as alternating text, which every chat template accepts. The oldest go first when room is short. */
function turnsOf(earlier: readonly BaseMessage[], room: number): { human: boolean; text: string }[] {
  const turns: { human: boolean; text: string }[] = [];
  let left = room;
  let blocked = false;
  for (const message of earlier.toReversed()) {
    if (left <= 0) break;
    // What a guardrail blocked must not reach the model as part of a later run's conversation.
    if (message.type === "ai") blocked = BLOCKED_INPUT in (message.response_metadata ?? {});
    if (blocked) continue;
    const said = textOf(message);
    if (message.type === "system" || said === "") continue;
    const text = clip(
      message.type === "tool" ? `(Result of ${message.name ?? "a tool"}: ${said})` : said,
      left,
    );
    const human = message.type === "human";
    left -= text.length;
    if (turns[0]?.human === human) turns[0].text = paragraphs(text, turns[0].text);
    else turns.unshift({ human, text });
  }
  return turns[0]?.human === false
    ? [{ human: true, text: "(The start of the conversation is not shown.)" }, ...turns]
    : turns;
}

/** One system message, the conversation so far, and one user message with what is asked now. */
export function promptOf({ stable, systemPrompt, thread, ask, room }: PromptParts): BaseMessage[] {
  const last = thread.findLastIndex(({ type }) => type !== "system");
  const at = thread[last]?.type === "human" ? last : -1;
  const instructions = thread.filter(({ type }) => type === "system").map(textOf);
  const turns = turnsOf(
    thread.filter((_, index) => index !== at),
    room,
  );
  const unanswered = turns.at(-1)?.human ? turns.pop()?.text : undefined;
  const text = paragraphs(unanswered, ask);
  const content = thread[at]?.content;
  const attachments = Array.isArray(content) ? content.filter(({ type }) => type !== "text") : [];
  return [
    new SystemMessage(paragraphs(systemPrompt, stable, ...instructions)),
    ...turns.map((turn) => (turn.human ? new HumanMessage(turn.text) : new AIMessage(turn.text))),
    new HumanMessage(attachments.length > 0 ? { content: [{ type: "text", text }, ...attachments] } : text),
  ];
}

/** The characters that a prompt's variable parts may take, by default or after an overflow. */
export function roomLeft(room: number | undefined, usual: number, ...fixed: (string | undefined)[]): number {
  if (room === undefined) return usual;
  return Math.max(
    200,
    Math.min(
      usual,
      fixed.reduce<number>((left, text) => left - (text?.length ?? 0), room - 400),
    ),
  );
}
