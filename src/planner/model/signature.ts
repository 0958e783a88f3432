import { clip, isRecord } from "../../core/json.js";
import type { ToolInfo } from "../../core/toolbox.js";
import { type JsonSchema, propertiesOf } from "../../core/user-schema.js";

const DEEPEST = 5;
const BOUNDS = ["format", "pattern", "minimum", "maximum", "minItems", "maxItems", "default"];

function followRef(schema: JsonSchema, root: JsonSchema): JsonSchema {
  if (typeof schema.$ref !== "string") return schema;
  const target = schema.$ref
    .split("/")
    .slice(1)
    .reduce<unknown>((here, key) => (isRecord(here) ? here[key] : undefined), root);
  return isRecord(target) ? target : {};
}

function notesOf(schema: JsonSchema, brief: boolean): string {
  const bounds = BOUNDS.filter((key) => {
    const value = schema[key];
    const implied =
      (key === "pattern" && schema.format) || Math.abs(Number(value)) === Number.MAX_SAFE_INTEGER;
    return value !== undefined && !implied;
  });
  const words = !brief && typeof schema.description === "string" ? [clip(schema.description, 300)] : [];
  const notes = [...words, ...bounds.map((key) => `${key} ${JSON.stringify(schema[key])}`)];
  return notes.length > 0 ? ` /* ${notes.join("; ")} */` : "";
}

function fieldsOf(schema: JsonSchema, root: JsonSchema, depth: number, brief: boolean): string {
  const required = Array.isArray(schema.required) ? schema.required : [];
  const fields = Object.entries(propertiesOf(schema)).map(([name, field]) => {
    const notes = isRecord(field) ? notesOf(field, brief) : "";
    return `${name}${required.includes(name) ? "" : "?"}: ${typeOf(field, root, depth + 1, brief)}${notes}`;
  });
  return fields.join(", ");
}

/** A JSON Schema in TypeScript's notation, which takes a third of the tokens. */
function typeOf(given: unknown, root: JsonSchema, depth: number, brief: boolean): string {
  if (!isRecord(given) || depth > DEEPEST) return "any";
  const schema = followRef(given, root);
  const inner = (part: unknown): string => typeOf(part, root, depth + 1, brief);
  const options = schema.anyOf ?? schema.oneOf;
  if ("const" in schema) return JSON.stringify(schema.const);
  if (Array.isArray(schema.enum)) return schema.enum.map((value) => JSON.stringify(value)).join("|");
  if (Array.isArray(options)) return options.map(inner).join("|");
  if (Array.isArray(schema.allOf)) return schema.allOf.map(inner).join("&");
  if (Array.isArray(schema.type)) return schema.type.map((type) => inner({ ...schema, type })).join("|");
  if (Array.isArray(schema.prefixItems)) return `[${schema.prefixItems.map(inner).join(", ")}]`;
  if (schema.type === "array") return `Array<${inner(schema.items)}>`;
  if (Object.keys(propertiesOf(schema)).length > 0) return `{${fieldsOf(schema, root, depth, brief)}}`;
  return typeof schema.type === "string" ? schema.type : "any";
}

/** One line that tells a model how to call a tool and what comes back. */
export function signatureOf(tool: ToolInfo, brief: boolean = false): string {
  const result = tool.output ? ` -> ${typeOf(tool.output, tool.output, 0, brief)}` : "";
  const facts = Object.entries(tool.provides).map(([fact, path]) => (path ? `${fact} at ${path}` : fact));
  const marks = [
    tool.effect,
    tool.cost > 0 && tool.cost !== 1 && `cost ${tool.cost}`,
    facts.length > 0 && `gives ${facts.join(", ")}`,
  ];
  const traits = marks.filter(Boolean).join("; ");
  const description = clip(tool.description.replace(/\s+/g, " ").trim(), brief ? 80 : 1000);
  return `- ${tool.name}(${fieldsOf(tool.schema, tool.schema, 0, brief)})${result}${traits && ` [${traits}]`}: ${description}`;
}
