import { REDACTED, REFERENCE } from "./spans.js";
import { SHORTEST } from "./substrings.js";
import { decodeBasic } from "./values.js";

// No credential is this long, and each spelling is a copy.
const LONGEST = 65_536;

/** The ways in which the secret at a place in a text may be echoed: decoded, in a URL, or inside JSON. */
export function spellings(text: string, start: number, end: number): Set<string> {
  const secret = text.slice(start, end).trim();
  if (secret.length > LONGEST || REFERENCE.test(secret) || secret.includes(REDACTED)) return new Set();
  const isBasic = /basic +$/i.test(text.slice(Math.max(0, start - 10), start));
  const plain = [secret, percentDecoded(secret), (isBasic && decodeBasic(secret)) || ""];
  const usable = plain.filter((form) => form.length >= SHORTEST && !REDACTED.includes(form));
  return new Set(usable.flatMap(encodings));
}

function encodings(secret: string): string[] {
  // Percent-encoding throws on a lone surrogate.
  const whole = secret.replace(/\p{Surrogate}/gu, "\uFFFD");
  const encoded = encodeURIComponent(whole);
  return [
    secret,
    encoded,
    encoded.replace(/%[\dA-F]{2}/g, (code) => code.toLowerCase()),
    encodeURI(whole),
    new URLSearchParams({ s: whole }).toString().slice(2),
    JSON.stringify(secret).slice(1, -1),
  ];
}

function percentDecoded(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}
