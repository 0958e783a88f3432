import { createHash } from "node:crypto";
import { canonical } from "./json.js";

/** A short name for a JSON value, whatever its key order. Digests are stored, so the method is part of the format. */
export function digest(value: unknown, length: number): string {
  return createHash("sha256").update(canonical(value)).digest("base64url").slice(0, length);
}

/** The UUID that a name always gives, for savers and services that expect one. These are stored too. */
export function uuidOf(name: string): string {
  const hex = createHash("sha256").update(name).digest("hex");
  return `${hex.slice(0, 8)}-${hex.slice(8, 12)}-8${hex.slice(13, 16)}-8${hex.slice(17, 20)}-${hex.slice(20, 32)}`;
}
