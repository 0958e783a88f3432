import { canonical, isRecord } from "../json.js";

/** Puts credentials back: each part of `edited` that is still as it was `shown` gets its `real` value. */
export function restoreRedacted(edited: unknown, real: unknown, shown: unknown): unknown {
  if (canonical(edited) === canonical(shown)) return real;
  if (Array.isArray(edited) && Array.isArray(real) && Array.isArray(shown)) {
    return edited.map((part, at) => restoreRedacted(part, real[at], shown[at]));
  }
  if (!isRecord(edited) || !isRecord(real) || !isRecord(shown)) return edited;
  return Object.fromEntries(
    Object.entries(edited).map(([key, part]) => [key, restoreRedacted(part, real[key], shown[key])]),
  );
}
