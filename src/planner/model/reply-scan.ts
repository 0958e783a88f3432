import { type Parsed, parseLoose } from "./loose-json.js";
import { REASONING_CLOSES, REASONING_OPENS, reasoningEnd } from "./reasoning.js";

/** A stretch of a reply that is JSON, or was meant to be. */
export type Piece = Parsed & { start: number };

// Every repeat is bounded, so that looking for a start costs the same at each character.
const SPACE = "[\\s\\u200b]{0,200}";
const QUOTE = "[\"'“”‘’`]";
const KEY = `(?:${QUOTE}[^"”\\n]{0,200}?${QUOTE}|[\\p{L}_$][\\p{L}\\p{N}_$-]{0,80})`;
const OBJECT = `\\{${SPACE}(?:${KEY}${SPACE}[:：]|\\}|//|/\\*|#\\s|(?:${QUOTE}[^\\n{}]{0,80})?$)`;
const ENCODED = `"(?:\\\\{1,7}")?(?:\\\\{1,4}[nrt]|[\\s[]){0,40}\\{(?:\\\\{1,4}[nrt]|\\s){0,40}\\\\{1,7}"`;
const JSON_START = `(?:\\[${SPACE}){0,3}(?:(?<!\\{)${OBJECT}|(?=\\{${SPACE}")${OBJECT}|${ENCODED})`;

const STARTS_AS_JSON = new RegExp(`^\\s*${JSON_START}`, "u");
const MARK = `(?<opens>${REASONING_OPENS})|(?<closes>${REASONING_CLOSES})|${JSON_START}`;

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
      const piece = { ...parseLoose(text, start), start };
      // A draft that breaks off would otherwise swallow the tag that ends the reasoning.
      const mayHideTag = !reasoningIsOver && (piece.kind === "broken" || piece.kind === "cutOff");
      const tag = mayHideTag ? text.slice(start, piece.end).search(new RegExp(REASONING_CLOSES, "i")) : -1;
      marks.lastIndex = tag < 0 ? piece.end : start + tag;
      pieces.push(piece);
    }
  }
  return pieces;
}
