import { existsSync, mkdirSync } from "node:fs";
import { dirname } from "node:path";

/** Makes a folder and those above it, and says whether it is new. */
export function makeFolder(path: string, mode?: number): boolean {
  if (existsSync(path)) return false;
  // Node's `recursive` tries for ever where a folder that exists answers ENOENT, as /proc does.
  if (dirname(path) !== path) makeFolder(dirname(path), mode);
  try {
    mkdirSync(path, { mode });
    return true;
  } catch (error) {
    if (existsSync(path)) return false;
    throw error;
  }
}
