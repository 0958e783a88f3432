import { canonical, isRecord, type Json, parseStructure } from "../../core/json.js";
import type { JsonSchema } from "../../core/user-schema.js";

const DEEPEST = 4;
const MOST_FIELDS = 30;

/** Records that all look alike are the values of a map, whose keys are data. */
export function isMap(value: Json | undefined): boolean {
  const parts = isRecord(value) ? Object.values(value).slice(0, MOST_FIELDS) : [];
  return (
    parts.length > 1 &&
    parts.every(isRecord) &&
    new Set(parts.map((part) => canonical(Object.keys(part ?? {}).sort()))).size === 1
  );
}

/** The JSON Schema of a result's shape. It holds names of fields and types, and no value. */
export function shapeOf(given: Json, isName: (key: string) => boolean, depth: number = 0): JsonSchema {
  const value = depth === 0 && typeof given === "string" ? (parseStructure(given) ?? given) : given;
  const inner = (part: Json): JsonSchema => shapeOf(part, isName, depth + 1);
  if (value === null) return {};
  if (Array.isArray(value))
    return value[0] === undefined || depth >= DEEPEST
      ? { type: "array" }
      : { type: "array", items: inner(value[0]) };
  if (!isRecord(value) || depth >= DEEPEST) return { type: typeof value };
  const fields = Object.entries(value)
    .slice(0, MOST_FIELDS)
    .map(([key, part]): [string, JsonSchema] => [key, inner(part)]);
  const named = isMap(value) ? [] : fields.filter(([key]) => isName(key));
  return { type: "object", properties: Object.fromEntries(named), required: named.map(([key]) => key) };
}
