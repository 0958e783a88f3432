import type { BaseMessage } from "@langchain/core/messages";
import { digest } from "../../core/digest.js";
import { isRecord } from "../../core/json.js";
import type { RunInput } from "../../memory/entries.js";

const FIELDS = ["objective", "goals", "plan"] as const;
const KEY = "detour_input";

const MARK_LENGTH = 10;

/** Metadata for an answer that says which input it answers. */
export function inputMark(input: RunInput): Record<string, unknown> {
  return { [KEY]: Object.fromEntries(FIELDS.map((field) => [field, digest(input[field], MARK_LENGTH)])) };
}

/**
 * A parent graph keeps its `plan` and `objective`, and passes them in again with the user's next message.
 * These are the fields that such a message's input shares with one that the conversation has answered.
 */
export function staleFields(input: RunInput, messages: readonly BaseMessage[]): string[] {
  if (messages.at(-1)?.type !== "human") return [];
  const marks = messages
    .map(({ response_metadata }) => Reflect.get(response_metadata ?? {}, KEY))
    .filter(isRecord);
  return FIELDS.filter((field) => marks.some((mark) => mark[field] === digest(input[field], MARK_LENGTH)));
}
