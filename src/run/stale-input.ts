import { createHash } from "node:crypto";
import type { BaseMessage } from "@langchain/core/messages";
import { canonical, isRecord } from "../core/json.js";
import type { RunInput } from "../memory/entries.js";

const FIELDS = ["objective", "goals", "plan"] as const;
const KEY = "detour_input";

const digest = (value: unknown): string =>
  createHash("sha256").update(canonical(value)).digest("base64url").slice(0, 10);

/** Metadata for an answer that says which input it answers. */
export function inputMark(input: RunInput): Record<string, unknown> {
  return { [KEY]: Object.fromEntries(FIELDS.map((field) => [field, digest(input[field])])) };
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
  return FIELDS.filter((field) => marks.some((mark) => mark[field] === digest(input[field])));
}
