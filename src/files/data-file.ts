import type { z } from "zod";
import { UserError } from "../core/errors.js";
import type { Json } from "../core/json.js";
import { listProblems, parseShape, pathText } from "../core/validate.js";
import { parseJsonc } from "./jsonc.js";
import { lineAt, MOST_BYTES, type Path } from "./rules.js";
import { plainText, readText, TOO_LARGE } from "./text.js";
import { parseYaml } from "./yaml.js";

export type { Path };

/** What a JSON or YAML file holds. */
export interface DataFile {
  value: Json;
  /** The line of `path`, or of the nearest thing around it that exists. From 1. */
  lineOf(path: Path): number;
  /** The same as "file:line". */
  placeOf(path: Path): string;
}

function isJson(name: string, text: string): boolean {
  if (/\.ya?ml$/i.test(name)) return false;
  return /\.json[c5]?$/i.test(name) || /^(?:[[{]|\/[/*])/.test(text.trimStart());
}

/** Parses JSON with comments, or YAML. The ending of `name` says which, or else the first character. */
export function parseData(content: string, name: string): DataFile {
  if (content.length > MOST_BYTES) throw new UserError(`${name}: the text ${TOO_LARGE}`);
  const text = plainText(content);
  if (text.startsWith("```"))
    throw new UserError(`${name}:1: this is a Markdown fence. Remove the \`\`\` lines.`);
  const parsed = (isJson(name, text) ? parseJsonc : parseYaml)({ name, text });
  if (!parsed) throw new UserError(`${name}:1: the file is empty, or holds only comments.`);
  const lineOf = (path: Path): number => lineAt(text, parsed.offsetOf(path));
  return { value: parsed.value, lineOf, placeOf: (path) => `${name}:${lineOf(path)}` };
}

/** Reads a JSON or YAML file as people save it, or throws a `UserError` with file, line and cause. */
export async function readDataFile(path: string): Promise<DataFile> {
  return parseData(await readText(path), path);
}

/** Parses `value`, which stands at `path` in `file`, or throws a `UserError` with each problem's line. */
export function parseAt<S extends z.ZodType>(
  schema: S,
  value: unknown,
  file: Pick<DataFile, "placeOf">,
  path: Path = [],
): z.output<S> {
  const parsed = parseShape(schema, value, pathText("", path));
  if ("value" in parsed) return parsed.value;
  // The sentences come in the order of the issues. Finding a line costs time, so only those shown get one.
  const places = (schema.safeParse(value).error?.issues ?? []).slice(0, 10).map((issue) => {
    const key = issue.code === "unrecognized_keys" ? issue.keys.slice(0, 1) : [];
    return file.placeOf([...path, ...issue.path, ...key]);
  });
  throw new UserError(listProblems(parsed.problems.map((problem, index) => `${places[index]}: ${problem}`)));
}
