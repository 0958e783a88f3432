import { isCredentialName, isEverydayWord, STEM } from "./names.js";
import { REDACTED, REFERENCE, type Span } from "./spans.js";
import { findUnderName, looksRandom, SCHEME } from "./values.js";

const ASSIGNMENT =
  /(?<![\w.-])([\w.-]{2,64})(?:\]?\\{0,3}["']?[ \t]{0,4}(=>|[:=])[ \t]{0,4}|(?<=--[\w-]{3,40}) (?!-))/g;
const PROSE =
  /^(?:required|missing|invalid|incorrect|wrong|expired|failed|denied|expected|unexpected|empty|unknown|string|error|must|should|cannot|not?|is|the|an?|too|please|value|field|permission|access)$/i;
const OTHER_SCHEME = /^[A-Z][A-Za-z-]{1,30} (?=[^\s]{0,40}\d)/;
const LEADING_REFERENCE = new RegExp(`^${REFERENCE.source}`);

/** Finds the values of `name=value`, `"name": "value"` and `--name value` where the name is a credential's. */
export function findAssigned(text: string): Span[] {
  const spans: Span[] = [];
  // The scan below visits every word, so it is spared where it can find nothing.
  if (!/[:=]|--/.test(text) || !(STEM.test(text) || /[?&;](?:sig|code|hmac)/i.test(text))) return spans;
  const assignments = new RegExp(ASSIGNMENT);
  for (let match = assignments.exec(text); match; match = assignments.exec(text)) {
    const [, name = "", sign] = match;
    const inQuery = sign === "=" && /[?&;]/.test(text.charAt(match.index - 1));
    const onlyInQuery = inQuery && /^(?:key|sig|signature|code|hmac)$/i.test(name);
    if (!onlyInQuery && !isCredentialName(name)) continue;
    const [start, end] = valueAt(text, assignments.lastIndex, name, inQuery);
    const value = text.slice(start, end);
    const isQuoted = start > assignments.lastIndex;
    assignments.lastIndex = end;
    if (onlyInQuery && !isQuerySecret(name, value)) continue;
    // A parser quotes the token that it stumbled on.
    if (isEverydayWord(name) && /unexpected $/i.test(text.slice(Math.max(0, match.index - 11), match.index)))
      continue;
    if (!isQuoted && sign !== "=" && readsAsProse(name, value)) continue;
    for (const [from, to] of findUnderName(name, value)) spans.push([start + from, start + to]);
  }
  return spans;
}

function valueAt(text: string, start: number, name: string, inQuery: boolean): Span {
  const head = text.slice(start, start + 320);
  const quote = /^\\{0,3}["']/.exec(head)?.[0];
  if (quote) return [start + quote.length, closingQuote(text, start + quote.length, quote)];
  // ODBC puts braces where others put quotes.
  if (inQuery && /^\{[^{]/.test(head)) return [start + 1, closingQuote(text, start + 1, "}")];
  const scheme =
    SCHEME.exec(head)?.[0] ?? (/authorization$/i.test(name) ? OTHER_SCHEME.exec(head)?.[0] : "") ?? "";
  const rest = head.slice(scheme.length);
  const placeholder = LEADING_REFERENCE.exec(rest)?.[0] ?? (rest.startsWith(REDACTED) ? REDACTED : "");
  // A list or an object is read by the names inside it.
  if (!placeholder && /^[[{]/.test(head)) return [start, start];
  if (/cookie$/i.test(name) && !inQuery) return [start, search(text, start, /[\r\n"']/g)];
  if (/^(?:digest|oauth|AWS4)/i.test(scheme)) return [start, search(text, start, /[\r\n]/g)];
  const from = start + scheme.length + placeholder.length;
  const stop = search(text, from, inQuery ? /[\s&;#"'<>\\]/g : /[\s;"'<>]|[&,][\w-]{1,40}=|\\[nr"]/g);
  // Punctuation at the end belongs to the sentence, but braces there may close a reference.
  const trailing = text.slice(from, stop).includes("{{") ? ",.:)" : ",.:)}";
  let end = stop;
  while (end > from && trailing.includes(text.charAt(end - 1))) end--;
  return [start, end];
}

function closingQuote(text: string, start: number, quote: string): number {
  for (let at = start; at < text.length; at++) {
    if (text.startsWith(quote, at) || text[at] === "\n") return at;
    if (text[at] === "\\") at++;
  }
  return text.length;
}

function search(text: string, start: number, pattern: RegExp): number {
  pattern.lastIndex = start;
  return pattern.exec(text)?.index ?? text.length;
}

function isQuerySecret(name: string, value: string): boolean {
  if (/^code$/i.test(name)) return value.length >= 20;
  return !/^key$/i.test(name) || looksRandom(value);
}

function readsAsProse(name: string, value: string): boolean {
  if (/cookie$/i.test(name)) return !value.includes("=") && !looksRandom(value.split(" ", 1)[0] ?? "");
  return isEverydayWord(name) ? !looksRandom(value) : PROSE.test(value);
}
