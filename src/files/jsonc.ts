import { type Node, parseTree, printParseErrorCode, visit } from "jsonc-parser";
import type { Json, JsonObject } from "../core/json.js";
import {
  admitKey,
  admitNumber,
  DEEPEST,
  invisibleIn,
  type Parsed,
  type Path,
  refuse,
  type Source,
  TOO_DEEP,
} from "./rules.js";

const OPTIONS = { allowTrailingComma: true, allowEmptyContent: true };

const BACKSLASH = "a backslash starts no valid escape. Write \\\\ for a backslash, as in a Windows path.";
const CAUSES: Partial<Record<ReturnType<typeof printParseErrorCode>, string>> = {
  InvalidNumberFormat: "this is not a number.",
  PropertyNameExpected: "expected a key in double quotes.",
  ValueExpected: "expected a value.",
  ColonExpected: "expected a colon after the key.",
  CommaExpected: "a comma is missing before this.",
  CloseBraceExpected: "a closing } is missing.",
  CloseBracketExpected: "a closing ] is missing.",
  EndOfFileExpected: "there is more after the end of the value. Check the braces around it.",
  UnexpectedEndOfComment: "a comment is never closed with */.",
  UnexpectedEndOfString: "a string is not closed on its line.",
  UnexpectedEndOfNumber: "a number is cut short.",
  InvalidUnicode: BACKSLASH,
  InvalidEscapeCharacter: BACKSLASH,
  InvalidCharacter: "a string holds a tab or another control character. Write \\t for a tab.",
};

function causeOf(code: ReturnType<typeof printParseErrorCode>, token: string): string {
  if (code !== "InvalidSymbol") return CAUSES[code] ?? "this is not valid JSON.";
  if (token.startsWith("#")) return "a comment starts with // in JSON, not #.";
  if (/^(?:NaN|Infinity|undefined|True|False|None|-)$/.test(token)) {
    return `${token} is no JSON value. Write a number, true, false, null or a string.`;
  }
  // The text itself is not shown, since it may be a key that lost its quotes.
  return invisibleIn(token) ?? "unexpected text. Put keys and strings in straight double quotes.";
}

function offsetIn(root: Node | undefined, path: Path): number {
  let node = root;
  let offset = root?.offset ?? 0;
  for (const key of path) {
    const inObject = node?.type === "object";
    const part = node?.children?.find((child, index) =>
      inObject ? child.children?.[0]?.value === String(key) : String(index) === String(key),
    );
    offset = part?.offset ?? offset;
    node = inObject ? part?.children?.[1] : part;
  }
  return offset;
}

/** JSON with comments and trailing commas; nothing if the text holds no value. */
export function parseJsonc(source: Source): Parsed | undefined {
  const { text } = source;
  const top: Json[] = [];
  const open: { holder: Json[] | JsonObject; keys?: Map<string, number> }[] = [];
  let key = "";
  const add = (value: Json): void => {
    const holder = open.at(-1)?.holder ?? top;
    if (Array.isArray(holder)) holder.push(value);
    else holder[key] = value;
  };
  const begin = (offset: number, holder: Json[] | JsonObject, keys?: Map<string, number>): void => {
    add(holder);
    if (open.push({ holder, keys }) > DEEPEST) refuse(source, offset, TOO_DEEP);
  };
  const visitor: Parameters<typeof visit>[1] = {
    onObjectBegin: (offset) => begin(offset, {}, new Map()),
    onArrayBegin: (offset) => begin(offset, []),
    onObjectEnd: () => void open.pop(),
    onArrayEnd: () => void open.pop(),
    onObjectProperty(name, offset) {
      admitKey(source, open.at(-1)?.keys ?? new Map(), name, offset);
      key = name;
    },
    onLiteralValue(value: Json, offset, length) {
      if (typeof value === "number") admitNumber(source, value, text.slice(offset, offset + length), offset);
      add(value);
    },
    onError(code, offset, length) {
      const cause = causeOf(printParseErrorCode(code), text.slice(offset, offset + length));
      refuse(source, Math.min(offset, text.trimEnd().length), cause);
    },
  };
  visit(text, visitor, OPTIONS);

  const [value] = top;
  if (value === undefined) return undefined;
  let tree: Node | undefined;
  const offsetOf = (path: Path): number => {
    tree ??= parseTree(text, [], OPTIONS);
    return offsetIn(tree, path);
  };
  return { value, offsetOf };
}
