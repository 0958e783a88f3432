import { clip, isRecord, parseExactly } from "./json.js";

export interface Extent {
  /** Characters kept of a string. */
  text: number;
  /** Elements kept of an array. */
  items: number;
  keys: number;
  depth: number;
}

/** A small value of the same shape: long strings, arrays and objects are cut, and each cut says so. */
export function outline(value: unknown, extent: Extent): unknown {
  if (typeof value === "string") {
    const structure = value.length > extent.text ? parseExactly(value) : undefined;
    return structure === undefined ? clip(value, extent.text) : outline(structure, extent);
  }
  if (typeof value !== "object") return value;
  const inner = { ...extent, depth: extent.depth - 1 };
  if (Array.isArray(value)) {
    const kept = extent.depth > 0 ? value.slice(0, extent.items).map((part) => outline(part, inner)) : [];
    return kept.length < value.length ? [...kept, `… (${value.length - kept.length} more items)`] : kept;
  }
  if (!isRecord(value)) return value;
  const keys = Object.keys(value);
  const kept =
    extent.depth > 0 ? keys.slice(0, extent.keys).map((key) => [key, outline(value[key], inner)]) : [];
  if (kept.length < keys.length) kept.push(["…", `${keys.length - kept.length} more keys`]);
  return Object.fromEntries(kept);
}

/** An outline with no credentials. They are removed before the last cut, which could split one. */
export function preview(value: unknown, extent: Extent, redact: (value: unknown) => unknown): unknown {
  return outline(redact(outline(value, { ...extent, text: extent.text + 4000 })), {
    ...extent,
    items: extent.items + 1,
    keys: extent.keys + 1,
    depth: extent.depth + 1,
  });
}
