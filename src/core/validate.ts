import { closest, distance } from "fastest-levenshtein";
import { z } from "zod";
import { UserError } from "./errors.js";
import { isRecord } from "./json.js";

const plain = (text: string): string => text.toLowerCase().replace(/[_-]/g, "");

/** The known name that `name` is probably a slip of. */
export function nearest(name: string, known: Iterable<string>): string | undefined {
  const names = [...known];
  if (names.length === 0) return undefined;
  const wanted = plain(name);
  const plainNames = names.map(plain);
  const best = closest(wanted, plainNames);
  if (distance(wanted, best) <= Math.min(3, Math.ceil(wanted.length / 3)))
    return names[plainNames.indexOf(best)];
  const holds = (long: string, short: string): boolean => short.length >= 4 && long.includes(short);
  return names[plainNames.findIndex((other) => holds(other, wanted) || holds(wanted, other))];
}

/** Whether `typed` is `name` but for case, separators, one letter or the order of its letters. */
export function isSlipOf(typed: string, name: string): boolean {
  const [one, other] = [plain(typed), plain(name)];
  const letters = (text: string): string => [...text].sort().join("");
  return distance(one, other) <= (other.length > 2 ? 1 : 0) || letters(one) === letters(other);
}

/** A sentence that offers the nearest of `known`, or else lists them. */
export function suggest(name: string, known: Iterable<string>): string {
  const names = [...known];
  const near = nearest(name, names);
  if (near !== undefined) return `Did you mean "${near}"?`;
  if (names.length === 0) return "There are none.";
  return `Use one of: ${names.slice(0, 20).join(", ")}${names.length > 20 ? ", …" : "."}`;
}

export function pathText(root: string, path: readonly PropertyKey[]): string {
  const text = path.map((key) => (typeof key === "number" ? `[${key}]` : `.${String(key)}`)).join("");
  return `${root}${text}`.replace(/^\./, "");
}

/** Each of a schema's issues as `root.path: message`. */
export function issueLines(
  root: string,
  issues: readonly { path: readonly PropertyKey[]; message: string }[],
): string[] {
  return issues.map(({ path, message }) => `${pathText(root, path)}: ${message}`);
}

function brief(value: unknown): string {
  if (typeof value === "string") return JSON.stringify(value.slice(0, 40));
  if (Array.isArray(value)) return "an array";
  if (typeof value === "function") return "a function";
  return isRecord(value) ? "an object" : String(value);
}

function describe(issue: z.core.$ZodRawIssue): string {
  if (issue.code === "unrecognized_keys") {
    const known = issue.inst instanceof z.ZodObject ? Object.keys(issue.inst.shape) : [];
    return issue.keys.map((key) => `unknown key "${key}". ${suggest(key, known)}`).join(" ");
  }
  const got = brief(issue.input);
  if (issue.code === "invalid_value") {
    return `${got} is not allowed. ${suggest(String(issue.input), issue.values.map(String))}`;
  }
  if (issue.code === "invalid_type") {
    const wanted = issue.expected === "record" ? "object" : issue.expected;
    return issue.input === undefined
      ? `missing; give a value of type ${wanted}.`
      : `expected ${wanted}, got ${got}.`;
  }
  if (issue.code === "too_small") {
    return issue.origin === "number"
      ? `expected ${issue.minimum} or more, got ${got}.`
      : "must not be empty.";
  }
  return `${got} is not valid.`;
}

/** Parses `value`, or says what is wrong with it, one sentence a problem. */
export function parseShape<S extends z.ZodType>(
  schema: S,
  value: unknown,
  name: string,
): { value: z.output<S> } | { problems: string[] } {
  const parsed = schema.safeParse(value, { error: describe, reportInput: true });
  if (parsed.success) return { value: parsed.data };
  const problems = parsed.error.issues.map((issue) => {
    const ownWords = issue.code === "custom" || issue.code === "invalid_format";
    const message = ownWords ? `${issue.message}, got ${brief(issue.input)}.` : issue.message;
    const where = pathText(name, issue.path);
    return where ? `${where}: ${message}` : message;
  });
  return { problems };
}

const MOST_PROBLEMS = 10;

export function listProblems(problems: readonly string[]): string {
  const more = problems.length - MOST_PROBLEMS;
  return [...problems.slice(0, MOST_PROBLEMS), ...(more > 0 ? [`And ${more} more.`] : [])].join("\n");
}

/** Parses what a user passed to `where`, or throws a `UserError`. */
export function parseUserValue<S extends z.ZodType>(schema: S, value: unknown, where: string): z.output<S> {
  const parsed = parseShape(schema, value, "");
  if ("problems" in parsed) throw new UserError(`${where}: ${listProblems(parsed.problems)}`);
  return parsed.value;
}
