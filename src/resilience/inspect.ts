import { ToolMessage } from "@langchain/core/messages";
import { wordsOf } from "../core/errors.js";
import { copyOf, type Json, type JsonObject, parseStructure } from "../core/json.js";
import { toJson } from "../core/to-json.js";
import type { Tool } from "../core/toolbox.js";
import { schemaIssues, type UserSchema } from "../core/user-schema.js";
import { issueLines } from "../core/validate.js";
import { errorEnvelope, errorPage, type Problem, statedFailure } from "./silent.js";

export interface Result {
  value: Json;
  artifact?: Json;
  /** A circular link was cut. */
  lossy?: boolean;
}

export type Inspection = Result | Problem;

async function outputProblem(schema: UserSchema, raw: unknown, value: Json): Promise<string | undefined> {
  const issues = await schemaIssues(schema, raw === undefined ? null : raw).catch(() =>
    schemaIssues(schema, value),
  );
  if (issues.length === 0) return undefined;
  const asJson = (typeof value === "string" ? parseStructure(value) : undefined) ?? value;
  const left = await schemaIssues(schema, asJson);
  if (left.length === 0) return undefined;
  const details = issueLines("result", left.slice(0, 5));
  return `The result misses the tool's output schema (${details.join("; ")})`;
}

async function traitProblem(
  tool: Tool,
  raw: unknown,
  value: Json,
  args: JsonObject,
): Promise<string | undefined> {
  const { output, check } = tool.traits;
  try {
    const problem = output && (await outputProblem(output, raw, value));
    if (problem || !check) return problem;
    const verdict: unknown = await check(copyOf(value), copyOf(args));
    if (typeof verdict === "string" && verdict) return verdict;
    return verdict ? undefined : "The result failed the tool's check";
  } catch (error) {
    return `The tool's check threw: ${wordsOf(error)}`;
  }
}

async function contentProblem(
  tool: Tool,
  raw: unknown,
  value: Json,
  args: JsonObject,
): Promise<Problem | undefined> {
  const { output, check } = tool.traits;
  const missed = await traitProblem(tool, raw, value, args);
  if (missed) {
    const cause = errorPage(value) ?? errorEnvelope(value);
    return cause
      ? { ...cause, problem: `${missed}. ${cause.problem}` }
      : { problem: missed, retryable: true };
  }
  if (check) return undefined;
  // A schema can declare an `error` field, but it cannot tell one page from another.
  return errorPage(value) ?? (output ? undefined : errorEnvelope(value));
}

/** Turns what a tool returned into a result, or says why it is none. */
export async function inspect(
  tool: Tool,
  returned: { content: unknown; artifact?: unknown },
  args: JsonObject,
  maxBytes: number,
): Promise<Inspection> {
  const message = ToolMessage.isInstance(returned.content) ? returned.content : undefined;
  const { content, artifact } = message
    ? { ...message, artifact: message.artifact ?? returned.artifact }
    : returned;
  const converted = toJson(artifact === undefined ? content : [content, artifact], maxBytes);
  if ("problem" in converted) return { problem: `The result ${converted.problem}`, retryable: false };
  const [value = null, kept] = artifact === undefined ? [converted.value] : (converted.value as Json[]);

  const problem = statedFailure(value, message?.status) ?? (await contentProblem(tool, content, value, args));
  if (problem) return problem;
  return { value, artifact: kept, lossy: converted.lossy || undefined };
}
