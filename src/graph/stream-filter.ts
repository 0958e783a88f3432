import { isRecord } from "../core/json.js";
import type { Redactor } from "../core/redact.js";

/** State fields that hold the caller's input as it was given. */
const INPUT_FIELDS = ["facts", "goals", "plan"];
const TOOL_FIELDS = ["input", "output", "data"];
/** Keys under which LangGraph's stream modes put state. */
const STATE_HOLDERS = ["payload", "values", "input", "result", "tasks", "__start__"];

function isPlain(value: unknown): value is Record<string, unknown> {
  return isRecord(value) && Object.getPrototypeOf(value) === Object.prototype;
}

function withoutSecrets(error: unknown, redactor: Redactor): unknown {
  if (!(error instanceof Error)) return redactor.value(error);
  // A client's error carries the whole request, headers and all.
  return Object.assign(new Error(redactor.text(error.message)), { name: error.name });
}

/**
 * Takes credentials out of the chunks that LangGraph makes itself: the input in `values`, `tasks`,
 * `checkpoints` and `debug`, and calls in `tools`. What the nodes return is clean already.
 */
export function redactChunk(chunk: unknown, redactor: Redactor): unknown {
  if (Array.isArray(chunk)) return chunk.map((part) => redactChunk(part, redactor));
  if (!isPlain(chunk)) return chunk;
  const toolEvent = typeof chunk.event === "string" && /^(on_)?tool[_-]/.test(chunk.event);
  const fields = Object.entries(chunk).map(([key, value]) => {
    if (toolEvent && key === "error") return [key, withoutSecrets(value, redactor)];
    if (toolEvent && key === "message") return [key, redactor.value(value)];
    if ((toolEvent ? TOOL_FIELDS : INPUT_FIELDS).includes(key)) return [key, redactor.value(value)];
    return [key, STATE_HOLDERS.includes(key) ? redactChunk(value, redactor) : value];
  });
  return Object.fromEntries(fields);
}
