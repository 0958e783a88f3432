import { type Json, type JsonObject, put } from "./json.js";

const MAX_DEPTH = 200;

class Unfit extends Error {}

/** `lossy` says that a circular link was cut. */
export type Converted = { value: Json; lossy: boolean } | { problem: string };

/**
 * Copies any value as JSON. Unlike `JSON.stringify` it takes cycles, BigInts, Maps and Sets, and it gives up
 * as soon as the copy passes `maxBytes`, so that no value can exhaust the memory or the stack.
 */
export function toJson(source: unknown, maxBytes: number = Infinity): Converted {
  const parents = new Set<object>();
  let bytes = 0;
  let lossy = false;

  const spend = <T>(value: T, size: number): T => {
    bytes += size;
    if (bytes > maxBytes) throw new Unfit(`is larger than maxResultBytes (${maxBytes})`);
    return value;
  };
  const text = (value: string): string => spend(value, Buffer.byteLength(value) + 2);

  const copyObject = (value: object): Json => {
    if (Array.isArray(value) || value instanceof Set || ArrayBuffer.isView(value)) {
      return Array.from(value as Iterable<unknown>, (part) => spend(copy(part) ?? null, 1));
    }
    if ("toJSON" in value && typeof value.toJSON === "function") {
      const own: unknown = value.toJSON();
      if (own !== value) return copy(own) ?? null;
    }
    const fields = value instanceof Error ? { ...value, name: value.name, message: value.message } : value;
    const object: JsonObject = {};
    for (const [key, part] of fields instanceof Map ? fields : Object.entries(fields)) {
      const copied = copy(part);
      if (copied !== undefined) put(object, spend(text(String(key)), 2), copied);
    }
    return object;
  };

  const copy = (value: unknown): Json | undefined => {
    if (typeof value === "string" || typeof value === "bigint") return text(String(value));
    if (typeof value === "number") return spend(Number.isFinite(value) ? value : null, String(value).length);
    if (typeof value === "boolean" || value === null) return spend(value, String(value).length);
    if (typeof value !== "object") return undefined;
    if (parents.has(value)) {
      lossy = true;
      return text("[circular]");
    }
    if (parents.size >= MAX_DEPTH) throw new Unfit(`is nested more than ${MAX_DEPTH} levels deep`);
    parents.add(value);
    const copied = copyObject(value);
    parents.delete(value);
    return spend(copied, 1);
  };

  try {
    const value = copy(source) ?? null;
    return { value, lossy };
  } catch (error) {
    if (error instanceof Unfit) return { problem: error.message };
    return { problem: `cannot be read as JSON (${error instanceof Error ? error.message : "it threw"})` };
  }
}

/** The copy alone, or null for a value that cannot be copied. */
export function jsonOrNull(source: unknown, maxBytes?: number): Json {
  const copy = toJson(source, maxBytes);
  return "value" in copy ? copy.value : null;
}
