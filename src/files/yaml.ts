import {
  Composer,
  type CST,
  isAlias,
  isMap,
  isScalar,
  isSeq,
  Lexer,
  type ParsedNode,
  Parser,
  type Scalar,
  type YAMLError,
  type YAMLMap,
} from "yaml";
import { isRecord, type Json, type JsonObject } from "../core/json.js";
import {
  admitKey,
  admitNumber,
  DEEPEST,
  invisibleIn,
  lineAt,
  MOST_BYTES,
  type Parsed,
  type Path,
  refuse,
  type Source,
  TOO_DEEP,
} from "./rules.js";
import { TOO_LARGE } from "./text.js";

/** A value, with the size and height that it has once its aliases are spelt out. */
interface Measured {
  value: Json;
  size: number;
  height: number;
}

const QUOTE_REFERENCE =
  'a key must be plain text. If this is a reference, put it in quotes: "{{step.path}}".';

/** The parser takes hundreds of bytes for each token, so a dense file of 16 MiB would exhaust the heap. */
const MOST_TOKENS = 2_000_000;
const TOO_DENSE = "there are more than two million YAML tokens up to here. Save the file as JSON.";

/** Feeds the parser piece by piece, so as to stop at the level that is too deep. */
function* tokens(source: Source): Generator<CST.Token> {
  const parser = new Parser();
  let count = 0;
  for (const lexeme of new Lexer().lex(source.text)) {
    if (++count > MOST_TOKENS) refuse(source, parser.offset, TOO_DENSE);
    yield* parser.next(lexeme);
    // The stack also holds the document and a scalar.
    if (parser.stack.length > DEEPEST + 2) refuse(source, parser.offset - 1, TOO_DEEP);
  }
  yield* parser.end();
}

const keyText = (key: Scalar): string => key.source ?? String(key.value);

/** The library's own conversion counts aliases rather than their size, and lets them form cycles. */
function toValue(source: Source, root: ParsedNode): Json {
  const anchors = new Map<string, Measured | undefined>();

  function convert(node: ParsedNode | null): Measured {
    if (node === null) return { value: null, size: 1, height: 0 };
    const [offset] = node.range;
    if (isAlias(node)) {
      const cause = `*${node.source} names no anchor that ends before it. If it is text, put it in quotes.`;
      return anchors.get(node.source) ?? refuse(source, offset, cause);
    }
    if (node.anchor) anchors.set(node.anchor, undefined);
    const made = isScalar(node) ? scalar(node) : isMap(node) ? mapping(node) : list(node.items.map(convert));
    if (made.height > DEEPEST) refuse(source, offset, TOO_DEEP);
    if (made.size > MOST_BYTES) refuse(source, offset, `with its aliases spelt out, this ${TOO_LARGE}`);
    if (node.anchor) anchors.set(node.anchor, made);
    return made;
  }

  function scalar({ value, source: spelling, range }: Scalar.Parsed): Measured {
    if (typeof value === "number") admitNumber(source, value, spelling, range[0]);
    return { value: value as Json, size: spelling.length + 1, height: 0 };
  }

  function list(parts: Measured[]): Measured {
    return {
      value: parts.map((part) => part.value),
      size: parts.reduce((sum, part) => sum + part.size, 2),
      height: parts.reduce((most, part) => Math.max(most, part.height), 0) + 1,
    };
  }

  function mapping(node: YAMLMap.Parsed): Measured {
    const seen = new Map<string, number>();
    const own: JsonObject = {};
    let merged: JsonObject = {};
    const parts = node.items.map(({ key, value }) => {
      if (!isScalar(key)) refuse(source, (key ?? node).range[0], QUOTE_REFERENCE);
      const name = keyText(key);
      // Indented with no-break spaces, a key would silently move up a level.
      const indent = key.type === "PLAIN" && invisibleIn(name.slice(0, 1));
      if (indent) refuse(source, key.range[0], indent);
      admitKey(source, seen, name, key.range[0]);
      const part = convert(value);
      if (name === "<<" && key.type === "PLAIN") {
        const bases = [part.value].flat();
        if (!bases.every(isRecord)) refuse(source, key.range[0], "<< takes a mapping, or a list of them.");
        merged = Object.fromEntries(bases.toReversed().flatMap((base) => Object.entries(base as JsonObject)));
        return { ...part, height: part.height - 1 };
      }
      own[name] = part.value;
      return { ...part, size: part.size + name.length };
    });
    return { ...list(parts), value: { ...merged, ...own } };
  }

  return convert(root).value;
}

function offsetIn(root: ParsedNode, path: Path): number {
  let node: ParsedNode | null | undefined = root;
  let [offset] = root.range;
  for (const part of path) {
    if (isMap(node)) {
      const pairs: YAMLMap.Parsed["items"] = node.items;
      const pair = pairs.find(({ key }) => isScalar(key) && keyText(key) === String(part));
      offset = pair?.key.range[0] ?? offset;
      node = pair?.value;
    } else {
      node = isSeq(node) ? node.items[Number(part)] : undefined;
      offset = node?.range[0] ?? offset;
    }
  }
  return offset;
}

function refuseFlaw(source: Source, { pos, message }: YAMLError): never {
  const offset = Math.min(pos[0], source.text.trimEnd().length);
  const line = source.text.split("\n")[lineAt(source.text, offset) - 1] ?? "";
  const hint = /[:-] +\{\{/.test(line) ? ' Put a reference in quotes: "{{step.path}}".' : "";
  refuse(source, offset, invisibleIn(line) ?? `not valid YAML: ${message}.${hint}`);
}

/** One YAML document of JSON's types; nothing if the text holds no value. */
export function parseYaml(source: Source): Parsed | undefined {
  // The library's check for equal keys takes quadratic time.
  const composer = new Composer({ schema: "core", resolveKnownTags: false, uniqueKeys: false });
  let root: ParsedNode | undefined;
  for (const { contents, errors, warnings } of composer.compose(tokens(source), true)) {
    const flaw = errors[0] ?? warnings.find(({ code }) => code === "TAG_RESOLVE_FAILED");
    if (flaw) refuseFlaw(source, flaw);
    if (!contents || (isScalar(contents) && contents.value === null)) continue;
    if (root) refuse(source, contents.range[0], "a second YAML document starts here. Keep one in a file.");
    root = contents;
  }
  const found = root;
  return found && { value: toValue(source, found), offsetOf: (path) => offsetIn(found, path) };
}
