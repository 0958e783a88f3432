import { createHash } from "node:crypto";
import { canonical } from "./json.js";

/** A short name for a JSON value, whatever its key order. Digests are stored, so the method is part of the format. */
export function digest(value: unknown, length: number): string {
  return createHash("sha256").update(canonical(value)).digest("base64url").slice(0, length);
}
