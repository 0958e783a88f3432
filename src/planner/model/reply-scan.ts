import { type Parsed, parseLoose } from "./loose-json.js";
import { REASONING_CLOSES, REASONING_OPENS, reasoningEnd } from "./reasoning.js";

/** A stretch of a reply that is JSON, or was meant to be. */
export type Piece = Parsed & { start: number };

// Every repeat is bounded, so that looking for a start costs the same at each character.
const SPACE = "[\\s\\u200b]{0,200}";
const QUOTE = "[\"'“”‘’`]";
const KEY = `(?:${QUOTE}[^"”\\n]{0,200}?${QUOTE}|[\\p{L}_$][\\p{L}\\p{N}_$-]{0,80})`;
const FIRST_MEMBER = `${KEY}${SPACE}[:：]|\\}|//|/\\*|#\\s|(?:${QUOTE}[^\\n{}]{0,80})?$`;
// Neither the second brace of a {{reference}} nor a quoted "{" starts an object.
const OBJECT = `(?<!\\{)\\{${SPACE}(?:${FIRST_MEMBER})|(?<!")\\{${SPACE}"`;
const ESCAPED = `\\{(?:\\\\{1,4}[nrt]|\\s){0,40}\\\\{1,7}"`;
const ENCODED = `"(?:\\\\{1,7}")?(?:\\\\{1,4}[nrt]|[\\s[]){0,40}${ESCAPED}`;
const JSON_START = `(?:\\[${SPACE}){0,3}(?:${OBJECT}|${ENCODED})`;

const STARTS_AS_JSON = new RegExp(`^\\s*${JSON_START}`, "u");
// An answer may be asked to hold an <analysis>, but before JSON it is reasoning like any other.
const MARK = `(?<opens>${REASONING_OPENS}|<analysis>)|(?<closes>${REASONING_CLOSES})|(?<escaped>${ESCAPED})|${JSON_START}`;

export function startsAsJson(text: string): boolean {
  return STARTS_AS_JSON.test(text);
}

/** The JSON in a reply, in order, without what stands in its reasoning or inside other JSON. */
export function scanReply(text: string): Piece[] {
  const marks = new RegExp(MARK, "giu");
  let pieces: Piece[] = [];
  let reasoningIsOver = false;
  for (let mark = marks.exec(text); mark; mark = marks.exec(text)) {
    const start = mark.index;
    if (mark.groups?.opens) {
      const end = reasoningEnd(text, mark[0], marks.lastIndex);
      if (end === undefined) return [{ kind: "cutOff", start, end: text.length }];
      marks.lastIndex = end;
      reasoningIsOver = true;
    } else if (mark.groups?.closes) {
      // The opening tag was in the prompt, so everything up to here was a draft.
      if (!reasoningIsOver) pieces = [];
      reasoningIsOver = true;
    } else {
      const parsed = mark.groups?.escaped ? parseEscaped(text, start) : parseLoose(text, start);
      const piece = { ...withInnerFlaw(parsed), start };
      // A draft that breaks off would otherwise swallow the tag that ends the reasoning.
      const mayHideTag = !reasoningIsOver && (piece.kind === "broken" || piece.kind === "cutOff");
      const tag = mayHideTag ? text.slice(start, piece.end).search(new RegExp(REASONING_CLOSES, "i")) : -1;
      marks.lastIndex = tag < 0 ? piece.end : start + tag;
      pieces.push(piece);
    }
  }
  return pieces;
}

/** Encoded JSON that has lost its outer quotes. */
function parseEscaped(text: string, start: number): Parsed {
  const end = text.lastIndexOf("}") + 1;
  if (end <= start) return { kind: "cutOff", end: text.length };
  const quoted = `"${text.slice(start, end)}"`;
  const parsed = parseLoose(quoted, 0);
  return parsed.end === quoted.length ? { ...parsed, end } : { kind: "broken", end };
}

/** A string can be whole while the JSON that it encodes is not. */
function withInnerFlaw(parsed: Parsed): Parsed {
  if (parsed.kind !== "value" || typeof parsed.value !== "string") return parsed;
  const { kind } = parseLoose(parsed.value, 0);
  return kind === "value" ? parsed : { kind, end: parsed.end };
}
