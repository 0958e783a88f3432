import { clip, isRecord, parseExactly, put } from "./json.js";

export interface Extent {
  /** Characters kept of a string. */
  text: number;
  /** Elements kept of an array. */
  items: number;
  keys: number;
  depth: number;
}

/** A small value of the same shape: long strings, arrays and objects are cut, and each cut says so. */
export function outline(value: unknown, extent: Extent, depth: number = extent.depth): unknown {
  if (typeof value === "string") {
    const structure = value.length > extent.text ? parseExactly(value) : undefined;
    return structure === undefined ? clip(value, extent.text) : outline(structure, extent, depth);
  }
  if (Array.isArray(value)) {
    const kept =
      depth > 0 ? value.slice(0, extent.items).map((part) => outline(part, extent, depth - 1)) : [];
    if (kept.length < value.length) kept.push(`… (${value.length - kept.length} more items)`);
    return kept;
  }
  if (!isRecord(value)) return value;
  const keys = Object.keys(value);
  const shown = depth > 0 ? keys.slice(0, extent.keys) : [];
  const kept = {};
  for (const key of shown) put(kept, key, outline(value[key], extent, depth - 1));
  if (shown.length < keys.length) put(kept, "…", `${keys.length - shown.length} more keys`);
  return kept;
}

/** An outline with no credentials. They are removed before the last cut, which could split one. */
export function preview(value: unknown, extent: Extent, redact: (value: unknown) => unknown): unknown {
  const { text, items, keys, depth } = extent;
  const clean = redact(outline(value, { text: text + 4000, items, keys, depth }));
  return outline(clean, { text, items: items + 1, keys: keys + 1, depth: depth + 1 });
}
