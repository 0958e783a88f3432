import { canonical, isRecord, type Json, parseStructure } from "../../core/json.js";
import { parseLoose } from "./loose-json.js";
import { withoutThinking } from "./reasoning.js";
import { type Piece, scanReply, startsAsJson } from "./reply-scan.js";

export { withoutThinking };

type Fields = Record<string, unknown>;
type Fits = (value: Fields) => boolean;

const PROBLEMS = {
  empty: "Your reply was empty. Reply with one JSON object.",
  missing: "Your reply held no JSON object of the shape asked for. Reply with that object and nothing else.",
  cutOff: "Your reply ended before its JSON was complete. Send the whole object, more briefly if need be.",
  elided: 'Your JSON left parts out with "...". Send the whole object, with every part written out.',
  broken: "Your JSON was not valid. Check its brackets, quotes and commas, and send the whole object again.",
  rivals: "Your reply held several different JSON objects. Choose one, and reply with only that.",
};

const MAX_WRAPPERS = 8;
const GOES_ON = /[\s\]}]{0,200},\s{0,200}(?:\{\s{0,200})?["'][^"'\n]{1,80}["']\s{0,20}:/y;

/** Finds the one JSON object in a reply that `fits`, or says in a sentence for the model why there is none. */
export function readReply(
  reply: { text: string; cutOff: boolean },
  fits: (value: Record<string, unknown>) => boolean,
): { value: Record<string, unknown> } | { problem: string } {
  const { text } = reply;
  if (reply.cutOff) return { problem: PROBLEMS.cutOff };
  if (text.trim() === "") return { problem: PROBLEMS.empty };
  const pieces = scanReply(text);
  if (pieces.some((piece) => piece.kind === "cutOff")) return { problem: PROBLEMS.cutOff };

  const found = pieces.flatMap((piece) => {
    if (piece.kind !== "value") return [];
    const value = unwrap(piece.value, fits, MAX_WRAPPERS);
    if (!value) return [];
    const hasPlaceholder = text.slice(piece.start, piece.end).includes('"..."');
    return [{ piece, value, sketch: piece.bareWords || hasPlaceholder || Object.keys(value).length === 0 }];
  });
  // Prose about the shape, such as {} or {answer: string}, is no rival to a real object.
  const candidates = found.every(({ sketch }) => sketch) ? found : found.filter(({ sketch }) => !sketch);
  const last = candidates.at(-1);
  if (!last) {
    const flaw = pieces.findLast((piece) => piece.kind !== "value")?.kind;
    return { problem: PROBLEMS[flaw === "elided" || flaw === "broken" ? flaw : "missing"] };
  }
  if (
    candidates.length > 1 &&
    new Set(candidates.map(({ value }) => canonical(decodeNested(value)))).size > 1
  ) {
    return { problem: PROBLEMS.rivals };
  }
  const keys = new Set(Object.keys(last.value));
  if (pieces.some((piece) => piece.start >= last.piece.end && revises(text, piece, keys))) {
    return { problem: PROBLEMS.rivals };
  }
  // One bracket too many closes the object early, and what follows it would be lost.
  GOES_ON.lastIndex = last.piece.end;
  if (GOES_ON.test(text)) return { problem: PROBLEMS.broken };
  const flaw = nestedFlaw(last.value);
  return flaw ? { problem: PROBLEMS[flaw] } : { value: last.value };
}

/** Turns stringified `goals`, `steps`, each of them, and each step's `args` into values. */
export function decodeNested(value: Record<string, unknown>): Record<string, unknown> {
  return mapNested(value, decode);
}

function mapNested(value: Fields, change: (part: unknown) => unknown): Fields {
  const list = (part: unknown, each: (item: unknown) => unknown): unknown => {
    const items = change(part);
    return Array.isArray(items) ? items.map((item) => each(change(item))) : items;
  };
  const withArgs = (step: unknown): unknown =>
    isRecord(step) && "args" in step ? { ...step, args: change(step.args) } : step;
  return {
    ...value,
    ...("goals" in value && { goals: list(value.goals, (goal) => goal) }),
    ...("steps" in value && { steps: list(value.steps, withArgs) }),
  };
}

/** The object or array that a string spells in full, through any layers of encoding; else the value itself. */
function decode(value: unknown): unknown {
  let inner = value;
  for (let layer = 0; layer < MAX_WRAPPERS && typeof inner === "string"; layer++) {
    const text = inner.trim().replace(/^```\w*|```$/g, "");
    if (!/^\s*[[{"]/.test(text)) return value;
    const parsed = parseLoose(text, 0);
    if (parsed.kind !== "value" || text.slice(parsed.end).trim() !== "") return value;
    if (parsed.bareWords && !startsAsJson(text)) return value;
    inner = parsed.value;
  }
  return typeof inner === "object" ? inner : value;
}

function nestedFlaw(value: Fields): "cutOff" | "elided" | "broken" | undefined {
  let flaw: ReturnType<typeof nestedFlaw>;
  mapNested(value, (part) => {
    const decoded = decode(part);
    if (decoded === "..." || decoded === "…") flaw ??= "elided";
    if (typeof decoded === "string" && startsAsJson(decoded)) {
      const { kind } = parseLoose(decoded, 0);
      flaw ??= kind === "value" ? "broken" : kind;
    }
    return decoded;
  });
  return flaw;
}

/** The outermost object that fits. A wrapper holds one thing only, so unwrapping never drops a sibling. */
function unwrap(wrapped: unknown, fits: Fits, layers: number): Fields | undefined {
  const value = decode(wrapped);
  if (layers === 0) return undefined;
  if (Array.isArray(value)) return value.length === 1 ? unwrap(value[0], fits, layers - 1) : undefined;
  if (!isRecord(value)) return undefined;
  if (fits(value)) return value;
  if (isStep(value) || isSchema(value)) return undefined;
  const contents = Object.values(value).map(decode).filter(holdsObject);
  return contents.length === 1 ? unwrap(contents[0], fits, layers - 1) : undefined;
}

function holdsObject(value: unknown): boolean {
  return isRecord(value) || (Array.isArray(value) && value.some((item) => isRecord(decode(item))));
}

/** A step's arguments may have any names, a plan's included. */
function isStep(value: Fields): boolean {
  return "id" in value && "tool" in value;
}

/** Small models repeat the schema that they were shown. */
function isSchema({ type, properties }: Fields): boolean {
  return type === "object" && isRecord(properties) && Object.values(properties).every(isRecord);
}

/** Whether an unreadable piece may be a second try at an object with these keys, and not just its outline. */
function revises(text: string, piece: Piece, keys: ReadonlySet<string>): boolean {
  if (piece.kind === "value") return false;
  const source = text.slice(piece.start, piece.end);
  if (piece.kind === "elided" && source.lastIndexOf("{") === 0) return false;
  return source.split(/[^\p{L}\p{N}_$-]+/u).some((word) => keys.has(word));
}

/** The value that a reply is, if it is valid JSON and nothing else but a fence. It may be an array. */
export function plainJson({ text, cutOff }: { text: string; cutOff: boolean }): Json | undefined {
  return cutOff ? undefined : parseStructure(withoutThinking(text).replace(/^```\w*|```$/g, ""));
}
