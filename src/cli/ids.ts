import { randomBytes } from "node:crypto";
import { UserError } from "../core/errors.js";
import { type Address, commandFor } from "./address.js";
import type { Database } from "./database.js";
import { threadOf } from "./stored.js";

/** Short enough to type. The letter keeps YAML and spreadsheets from taking it for a number. */
export const freshId = (): string => `r${randomBytes(6).toString("hex")}`;

export async function isTaken(db: Database, id: string): Promise<boolean> {
  return (await db.checkpointer.getTuple(threadOf(id))) !== undefined || (await db.queued({ id })).length > 0;
}

export function takenId(id: string, address: Address): UserError {
  return new UserError(
    `The id "${id}" is taken, so nothing was run. Choose another --id, or go on with that run: ${commandFor("resume", id, address)}`,
  );
}
