import { AIMessage, HumanMessage } from "@langchain/core/messages";
import { Stop, UserError } from "../../core/errors.js";
import { clip, isRecord } from "../../core/json.js";
import type { Summary } from "../../core/report.js";
import {
  isStandardSchema,
  type JsonSchema,
  jsonSchemaOf,
  parseWith,
  type UserSchema,
} from "../../core/user-schema.js";
import { issueLines } from "../../core/validate.js";
import type { Host } from "../seam.js";
import { answerPrompt } from "./answer.js";
import type { ModelClient } from "./client.js";
import { plainJson, readReply } from "./reply.js";

/** The `responseFormat` option, read. */
export interface ResponseFormat {
  /** The response fits one of these. */
  schemas: UserSchema[];
  /** What the model is asked for. Providers want an object, so any other value is asked for under a key. */
  asked: JsonSchema;
  wrapped: boolean;
}

const KEY = "response";
const ASKS = 3;

/** Takes a schema, the result of LangChain's `toolStrategy` or `providerStrategy`, or a list of these. */
export function responseFormatOf(option: unknown): ResponseFormat {
  const schemas = [option].flat(2).map((one): UserSchema => {
    if ((isRecord(one) || typeof one === "function") && isStandardSchema(one)) return one;
    if (isRecord(one) && isRecord(one.schema)) return one.schema;
    if (isRecord(one) && ["type", "properties", "anyOf", "oneOf", "$ref"].some((key) => key in one))
      return one;
    throw new UserError("createDetourAgent: responseFormat: expected a zod schema or a JSON Schema.");
  });
  const [first, ...others] = schemas.map(jsonSchemaOf);
  if (!first) throw new UserError("createDetourAgent: responseFormat is an empty list. Give it a schema.");
  if (others.length === 0 && first.type === "object") return { schemas, asked: first, wrapped: false };
  const { $defs, ...value } = others.length === 0 ? first : ({ anyOf: [first, ...others] } as JsonSchema);
  return {
    schemas,
    asked: { type: "object", properties: { [KEY]: value }, required: [KEY], $defs },
    wrapped: true,
  };
}

/** The values in a reply that may be the response, the likeliest first. */
function candidatesIn(value: unknown, { wrapped }: ResponseFormat): unknown[] {
  if (!isRecord(value)) return [value, ...(Array.isArray(value) && value.length === 1 ? value : [])];
  const inner = Object.values(value).filter(isRecord);
  // A tool call written as text, or one wrapper too many.
  const unwrapped = Object.keys(value).length === 1 || "arguments" in value ? inner : [];
  return [...(wrapped && KEY in value ? [value[KEY]] : []), value, ...unwrapped];
}

/** The response in a reply, or what is wrong with the reply. */
export async function readStructured(
  reply: { text: string; cutOff: boolean },
  format: ResponseFormat,
): Promise<{ value: unknown; text: string } | { problem: string }> {
  const plain = plainJson(reply);
  const read = plain === undefined ? readReply(reply, () => true) : { value: plain };
  if ("problem" in read) return read;
  let problem: string | undefined;
  for (const candidate of candidatesIn(read.value, format)) {
    for (const schema of format.schemas) {
      const parsed = await parseWith(schema, candidate).catch((error: unknown) => ({
        issues: [{ path: [], message: String(error) }],
      }));
      if ("value" in parsed) return { value: parsed.value, text: JSON.stringify(candidate) };
      problem ??= issueLines("reply", parsed.issues.slice(0, 10)).join("; ");
    }
  }
  return { problem: `Your reply misses the schema (${problem}).` };
}

/** Asks for the answer in the user's format, three times at most. */
export async function writeStructured(
  host: Host,
  model: ModelClient,
  report: Summary,
  format: ResponseFormat,
): Promise<{ value: unknown; text: string }> {
  const closing = `Reply with one JSON object that fits this JSON Schema, and nothing else:\n${JSON.stringify(format.asked)}`;
  const prompt = answerPrompt(host, report, closing);
  const shape = { name: KEY, description: "The answer to the user's request.", schema: format.asked };
  let correction: [AIMessage, HumanMessage] | [] = [];
  for (let asks = 1; ; asks += 1) {
    const messages = (room: number | undefined): ReturnType<typeof prompt.messages> => [
      ...prompt.messages(room),
      ...correction,
    ];
    const reply = await model.ask({ name: "answer", shape, messages }, host.modelHost);
    const read = await readStructured(reply, format);
    if ("value" in read) {
      prompt.flagCut();
      return read;
    }
    if (asks === ASKS)
      throw new Stop("modelError", `The model gave no answer that fits responseFormat. ${read.problem}`);
    correction = [
      new AIMessage(clip(reply.text, 2000) || "(empty)"),
      new HumanMessage(`${read.problem} Send the corrected JSON.`),
    ];
  }
}
