import { isCredentialName, isEverydayWord } from "./names.js";
import { isPlaceholder, REDACTED, REFERENCE, type Span } from "./spans.js";

// Each pattern starts only at a boundary and its gaps are bounded, which keeps the scan linear.
const KEY_FORMATS = new RegExp(
  `(?<![\\w-])(?:${[
    /sk-(?=[\w-]{0,60}[\dA-Z])[\w-]{16}/,
    /[sr]k_(?:live|test)_\w{8}/,
    /(?:gh[pousr]|github_pat|whsec|gsk|shpat|dop_v1)_\w{16}/,
    /(?:hf|npm|r8)_[A-Za-z\d]{30}/,
    /(?:glpat|xai|tvly|pplx)-(?=[\w-]{0,60}[\dA-Z])[\w-]{20}/,
    /lsv2_(?:pt|sk)_\w{16}/,
    /(?:xox[a-z]|xapp)-[\w-]{8}/,
    /A[KS]IA[A-Z\d]{16}/,
    /AIza[\w-]{30}/,
    /ya29\.[\w-]{16}/,
    /SG\.[\w-]{16,40}\.[\w-]{16}/,
    /eyJ[\w-]{5}[\w-]*\.[\w-]{2}[\w-]*\./,
  ]
    .map((format) => format.source)
    .join("|")})[\\w-]*`,
  "g",
);
const PEM = /-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----/g;
const URL_USER = /:\/\/([^\s/?#:"<>]*)(?::([^\s/?"<>]*))?@/g;
const WEBHOOK =
  /(hooks\.slack\.com\/services\/|discord(?:app)?\.com\/api\/webhooks\/|api\.telegram\.org\/bot)([\w:-]+(?:\/[\w-]{8,99}){0,2})/g;
const SCHEME_TOKEN = /\b(bearer|basic) {1,4}([\w.~+/=-]+)/gi;
const ASSIGNMENT =
  /(?<![\w.-])([\w.-]{2,64})(?:\]?\\{0,3}["']?[ \t]{0,4}(=>|[:=])[ \t]{0,4}|(?<=--[\w-]{3,40}) (?!-))/g;

const SCHEME = /^(?:bearer|basic|token|bot|api-?key|key|digest|negotiate|oauth|AWS4-HMAC-SHA256)(?: +|$)/i;
const NO_VALUE = /^(?:true|false|null|undefined|none|include|omit|same-origin|\*+)$/i;
const PROSE =
  /^(?:required|missing|invalid|incorrect|wrong|expired|failed|denied|expected|unexpected|empty|unknown|string|error|must|should|cannot|not?|is|the|an?|too|please|value|field|permission|access)$/i;
const LEADING_REFERENCE = new RegExp(`^${REFERENCE.source}`);

/** Where a text holds credentials, going by their look and by the names before them. */
export function findSecrets(text: string): Span[] {
  if (text.length < 5) return [];
  const spans = [...findAssigned(text), ...findPem(text)];
  const addTail = (match: RegExpExecArray, secret: string, after = 0): void => {
    const end = match.index + match[0].length - after;
    if (!isPlaceholder(secret)) spans.push([end - secret.length, end]);
  };
  for (const match of text.matchAll(KEY_FORMATS)) addTail(match, match[0]);
  for (const match of text.matchAll(WEBHOOK)) addTail(match, match[2] ?? "");
  for (const match of text.matchAll(URL_USER)) {
    const [, user = "", password] = match;
    if (password) addTail(match, password, 1);
    else if (user.length >= 16 && /\d/.test(user)) addTail(match, user, password === undefined ? 1 : 2);
  }
  for (const match of text.matchAll(SCHEME_TOKEN)) {
    const [, scheme = "", token = ""] = match;
    const fits = /basic/i.test(scheme) ? decodeBasic(token) !== undefined : looksRandom(token);
    if (fits) addTail(match, token.replace(/\.$/, ""), token.endsWith(".") ? 1 : 0);
  }
  return spans;
}

/** The secret parts of a value that stands under a credential's name. */
export function findUnderName(name: string, value: string): Span[] {
  if (/cookie/i.test(name) && value.includes("=")) return findInCookies(value);
  const start = SCHEME.exec(value)?.[0].length ?? 0;
  const secret = value.slice(start);
  return isPlaceholder(secret) || NO_VALUE.test(secret) ? [] : [[start, value.length]];
}

/** The password in the token of a Basic header. */
export function decodeBasic(token: string): string | undefined {
  if (token.length > 4096 || token.length % 4 === 1 || !/^[A-Za-z\d+/]{4,}={0,2}$/.test(token))
    return undefined;
  const pair = Buffer.from(token, "base64").toString();
  return /^[ -~]*$/.test(pair) && pair.includes(":") ? pair.slice(pair.indexOf(":") + 1) : undefined;
}

function findInCookies(header: string): Span[] {
  return [...header.matchAll(/(?<![^\s;])([^\s;=]+)=([^;]*)/g)].flatMap((match): Span[] => {
    const [whole, name = "", value = ""] = match;
    if (/^(?:path|domain|expires|max-age|samesite)$/i.test(name) || isPlaceholder(value)) return [];
    return [[match.index + name.length + 1, match.index + whole.length]];
  });
}

function findPem(text: string): Span[] {
  const spans: Span[] = [];
  for (const { index } of text.matchAll(PEM)) {
    if (index < (spans.at(-1)?.[1] ?? 0)) continue;
    const footer = text.indexOf("-----END ", index);
    const close = footer < 0 ? -1 : text.indexOf("-----", footer + 5);
    // A clipped key has no footer, and what there is of it is still secret.
    spans.push([index, close < 0 ? text.length : close + 5]);
  }
  return spans;
}

function findAssigned(text: string): Span[] {
  const spans: Span[] = [];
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
    if (!isQuoted && sign !== "=" && readsAsProse(name, value)) continue;
    for (const [from, to] of findUnderName(name, value)) spans.push([start + from, start + to]);
  }
  return spans;
}

function valueAt(text: string, start: number, name: string, inQuery: boolean): Span {
  const head = text.slice(start, start + 320);
  const quote = /^\\{0,3}["']/.exec(head)?.[0];
  if (quote) return [start + quote.length, closingQuote(text, start + quote.length, quote)];
  const reference = LEADING_REFERENCE.exec(head)?.[0] ?? (head.startsWith(REDACTED) ? REDACTED : undefined);
  if (reference) return [start, start + reference.length];
  // A list or an object is read by the names inside it.
  if (/^[[{]/.test(head)) return [start, start];
  const scheme = SCHEME.exec(head)?.[0] ?? "";
  const fillsLine = /cookie$/i.test(name) ? !inQuery : /^(?:digest|oauth|AWS4)/i.test(scheme);
  if (fillsLine) return [start, search(text, start, /cookie$/i.test(name) ? /[\r\n"']/g : /[\r\n]/g)];
  const spaced = LEADING_REFERENCE.exec(head.slice(scheme.length))?.[0];
  if (spaced) return [start, start + scheme.length + spaced.length];
  let end = search(
    text,
    start + scheme.length,
    inQuery ? /[\s&;#"'<>\\]/g : /[\s;"'<>]|[&,][\w-]{1,40}=|\\[nr"]/g,
  );
  while (end > start && ",.:)}".includes(text.charAt(end - 1))) end--;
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

function looksRandom(value: string): boolean {
  return value.length >= 16 || (value.length >= 6 && /\d|[a-z][A-Z]|[a-z][_-][a-z]|^[A-Z]+$/.test(value));
}
