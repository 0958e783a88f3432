import { asText, clip, isRecord, type Json, parseStructure } from "../core/json.js";
import { diagnose } from "./classify.js";
import { type Complaint, complaintIn, readEnvelope } from "./silent/envelope.js";
import { readErrorPage } from "./silent/page.js";

/** Why what a tool returned is no result. */
export interface Problem {
  problem: string;
  retryable: boolean;
  /** It reads like the service being down. */
  outage?: boolean;
  retryAfterMs?: number;
}

/** An error page can carry its images inline, but nothing longer than this is only an error. */
const LONGEST_ERROR = 512 * 1024;
const LONGEST_QUOTE = 300;
const LONGEST_REPORT = 1500;

function problemOf(lead: string, complaint: Complaint, length: number = LONGEST_QUOTE): Problem {
  // A result has no headers, so no wait in it is a date and the time does not matter.
  const { kind, retryable, retryAfterMs } = diagnose(complaint, 0);
  return {
    problem: `${lead}: ${clip(complaint.message, length)}`,
    retryable,
    outage: kind === "transient" || undefined,
    retryAfterMs,
  };
}

/** The texts of MCP's or LangChain's content blocks. */
function textsOf(content: Json | undefined): string[] {
  if (!Array.isArray(content)) return typeof content === "string" ? [content] : [];
  return content.flatMap((block) =>
    isRecord(block) && block.type === "text" && typeof block.text === "string" ? [block.text] : [],
  );
}

function parsed(value: Json): Json {
  return (typeof value === "string" && value.length <= LONGEST_ERROR && parseStructure(value)) || value;
}

/** What a lone text block holds, or else the value itself. */
function unwrapped(value: Json): Json {
  const onlyContent = isRecord(value) && Object.keys(value).every((key) => /^(?:content|isError)$/.test(key));
  const blocks = onlyContent ? value.content : value;
  return (Array.isArray(blocks) && blocks.length === 1 ? textsOf(blocks)[0] : undefined) ?? value;
}

/** A failure that the tool states itself: a ToolMessage with that `status`, or MCP's `isError`. */
export function statedFailure(value: Json, status: string | undefined): Problem | undefined {
  const mcp = isRecord(value) && value.isError === true && "content" in value;
  if (!mcp && status !== "error") return undefined;
  const text = textsOf(mcp ? value.content : value).join("\n") || asText(value);
  const body = parsed(text);
  const page = text.length <= LONGEST_ERROR ? readErrorPage(text) : undefined;
  const complaint = isRecord(body) ? { ...complaintIn(body), message: text } : (page ?? { message: text });
  return problemOf("The tool reported an error", complaint, LONGEST_REPORT);
}

export function errorPage(value: Json): Problem | undefined {
  const text = unwrapped(value);
  const page = typeof text === "string" && text.length <= LONGEST_ERROR ? readErrorPage(text) : undefined;
  return page && problemOf("The result is an error page", page);
}

export function errorEnvelope(value: Json): Problem | undefined {
  const body = parsed(unwrapped(value));
  const envelope = isRecord(body) ? readEnvelope(body) : undefined;
  return envelope && problemOf("The result is only an error", envelope);
}
