import { isPlaceholder, type Span } from "./spans.js";

export const SCHEME =
  /^(?:bearer|basic|token|bot|api-?key|key|digest|negotiate|oauth|AWS4-HMAC-SHA256)(?: +|$)/i;
const NO_VALUE = /^(?:true|false|null|undefined|none|include|omit|same-origin|\*+)$/i;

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

/** Unlike a word of a sentence. */
export function looksRandom(value: string): boolean {
  return value.length >= 16 || (value.length >= 6 && /[\d=]|[a-z][A-Z]|[a-z][_-][a-z]|^[A-Z]+$/.test(value));
}
