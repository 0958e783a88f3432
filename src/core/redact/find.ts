import { findAssigned } from "./assigned.js";
import { isPlaceholder, type Span } from "./spans.js";
import { decodeBasic, looksRandom } from "./values.js";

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
const ECHOED_KEY = /\bapi key(?: provided| is)?:? ["'`]?([\w*-]+)/gi;
const IN_PROSE = /\b(?:token|secret|password|passphrase) (?:is )?(["'`]?)([\w.~+/=@!#$%^&*-]{6,200})/gi;
const COMMAND_USER = /\s(?:-u|--user)[ =]["']?[^\s:"']{1,100}:([^\s"']+)/g;
const APP_ID = /[?&]appid=([\w-]{12,})/gi;
const SCHEME_TOKEN = /\b(bearer|basic) {1,4}([\w.~+/=-]+)/gi;

/** Nearly every text has no match, and `matchAll` would copy the pattern to find that out. */
function matchesOf(text: string, pattern: RegExp): Iterable<RegExpExecArray> {
  return text.search(pattern) < 0 ? [] : text.matchAll(pattern);
}

/** The secret in a match, and how many characters of the match come after it. */
type Secret = [secret: string, after?: number];

function unlessNumber([, value = ""]: RegExpExecArray): Secret | undefined {
  return /^\d+$/.test(value) ? undefined : [value];
}

function inProse([whole, quote, value = ""]: RegExpExecArray): Secret | undefined {
  const mixed = value.length >= 12 && /\d/.test(value) && /[a-z]/.test(value) && /[A-Z]/.test(value);
  return mixed || (quote && /^pass/i.test(whole)) ? [value] : undefined;
}

/** A URL's password, or else a user name that is a token. */
function inUrl([, user = "", password]: RegExpExecArray): Secret | undefined {
  if (password) return [password, "@".length];
  const rest = password === undefined ? "@" : ":@";
  return user.length >= 16 && /\d/.test(user) ? [user, rest.length] : undefined;
}

function afterScheme([, scheme = "", token = ""]: RegExpExecArray): Secret | undefined {
  const fits = /basic/i.test(scheme) ? decodeBasic(token) !== undefined : looksRandom(token);
  if (!fits) return undefined;
  return token.endsWith(".") ? [token.slice(0, -1), ".".length] : [token];
}

const RULES: [pattern: RegExp, secretIn: (match: RegExpExecArray) => Secret | undefined][] = [
  [KEY_FORMATS, ([key]) => [key]],
  [WEBHOOK, ([, , path = ""]) => [path]],
  [ECHOED_KEY, ([, key = ""]) => (looksRandom(key) && /\d/.test(key) ? [key] : undefined)],
  [COMMAND_USER, unlessNumber],
  [APP_ID, unlessNumber],
  [IN_PROSE, inProse],
  [URL_USER, inUrl],
  [SCHEME_TOKEN, afterScheme],
];

/** Where a text holds credentials, going by their look and by the names before them. */
export function findSecrets(text: string): Span[] {
  if (text.length < 5) return [];
  const spans = [...findAssigned(text), ...findPem(text)];
  for (const [pattern, secretIn] of RULES) {
    for (const match of matchesOf(text, pattern)) {
      const [secret = "", after = 0] = secretIn(match) ?? [];
      const end = match.index + match[0].length - after;
      if (!isPlaceholder(secret)) spans.push([end - secret.length, end]);
    }
  }
  return spans;
}

function findPem(text: string): Span[] {
  const spans: Span[] = [];
  for (const { index } of matchesOf(text, PEM)) {
    if (index < (spans.at(-1)?.[1] ?? 0)) continue;
    const footer = text.indexOf("-----END ", index);
    const close = footer < 0 ? -1 : text.indexOf("-----", footer + 5);
    // A clipped key has no footer, and what there is of it is still secret.
    spans.push([index, close < 0 ? text.length : close + 5]);
  }
  return spans;
}
