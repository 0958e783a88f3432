import { readFileSync, statSync } from "node:fs";

export type Fields = Record<string, unknown>;

/** `problem` completes a sentence that starts with the file's name. */
export type JsonFile =
  { state: "read"; fields: Fields } | { state: "missing" } | { state: "broken"; problem: string };

export function isFields(value: unknown): value is Fields {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** The object under `key`. Packages have names such as "constructor", so inherited keys do not count. */
export function fieldsAt(parent: unknown, key: string): Fields | undefined {
  const value = isFields(parent) && Object.hasOwn(parent, key) ? parent[key] : undefined;
  return isFields(value) ? value : undefined;
}

export function textOf(value: unknown): string | undefined {
  return (typeof value === "string" && value.trim()) || undefined;
}

/** Windows tools write UTF-16, not always with a byte-order mark. The decoder drops the mark. */
export function readText(path: string): string {
  const bytes = readFileSync(path);
  const [first, second] = bytes;
  if ((first === 0xff && second === 0xfe) || second === 0) return new TextDecoder("utf-16le").decode(bytes);
  if ((first === 0xfe && second === 0xff) || first === 0) return new TextDecoder("utf-16be").decode(bytes);
  return new TextDecoder().decode(bytes);
}

function syntaxProblem(text: string, error: unknown): string {
  if (text.trim() === "") return "is empty";
  if (/^<{7} /m.test(text)) return "has an unresolved merge conflict";
  const position = /position (\d+)/.exec(String(error))?.[1];
  if (position === undefined) return "is not valid JSON";
  return `is not valid JSON (line ${text.slice(0, Number(position)).split(/\r\n?|\n/).length})`;
}

function parse(text: string): JsonFile {
  try {
    const fields: unknown = JSON.parse(text);
    return isFields(fields)
      ? { state: "read", fields }
      : { state: "broken", problem: "is not a JSON object" };
  } catch (error) {
    return { state: "broken", problem: syntaxProblem(text, error) };
  }
}

// Every goal reads the same lock file, and Studio's server outlives edits to it.
const parsed = new Map<string, { stamp: string; file: JsonFile }>();

export function readJson(path: string): JsonFile {
  try {
    const { ctimeNs, size } = statSync(path, { bigint: true });
    const stamp = `${ctimeNs} ${size}`;
    const known = parsed.get(path);
    if (known?.stamp === stamp) return known.file;
    const file = parse(readText(path));
    parsed.set(path, { stamp, file });
    return file;
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    if (code === "ENOENT" || code === "ENOTDIR") return { state: "missing" };
    return { state: "broken", problem: `cannot be read (${code})` };
  }
}
