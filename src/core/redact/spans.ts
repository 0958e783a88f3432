export const REDACTED = "[redacted]";

/** A part of a text, from `start` up to but not including `end`. */
export type Span = [start: number, end: number];

export const REFERENCE = /\{\{ {0,4}[\w-]{1,100}(?:[.[][^{}\n]{1,200})? {0,4}\}\}/;
const REFERENCES = new RegExp(REFERENCE, "g");
const REFERENCE_REACH = 320;

/** Overlapping spans become one mark. */
export function replaceSpans(text: string, spans: Span[]): string {
  if (spans.length === 0) return text;
  const parts: string[] = [];
  let done = 0;
  for (const [start, end] of spans.toSorted((a, b) => a[0] - b[0])) {
    if (start >= done) parts.push(text.slice(done, start), REDACTED);
    done = Math.max(done, end);
  }
  return parts.join("") + text.slice(done);
}

/** True if the text is empty, or holds only plan references and marks of redaction. */
export function isPlaceholder(text: string): boolean {
  const rest = text.replace(REFERENCES, "").replaceAll(REDACTED, "");
  return rest === "" || (rest !== text && !/[^\s:;,._-]/.test(rest));
}

/** A password such as "password" must not break `{{facts.password}}`. */
export function isInsideReference(text: string, [start, end]: Span): boolean {
  const from = Math.max(0, start - REFERENCE_REACH);
  const near = text.slice(from, start + REFERENCE_REACH);
  if (!near.includes("{{")) return false;
  const open = near.lastIndexOf("{{", start - from);
  const close = near.indexOf("}}", open) + 2;
  const reference = open < 0 || from + close < end ? "" : near.slice(open, close);
  return reference.includes(".") && isPlaceholder(reference);
}
