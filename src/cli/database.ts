import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import type { BaseCheckpointSaver, BaseStore } from "@langchain/langgraph";
import { UserError } from "../core/errors.js";
import { type Address, IN_MEMORY } from "./address.js";
import { DEFAULT_DB } from "./flags.js";
import type { Session } from "./session.js";

/** Where runs are kept, open until the session ends. */
export interface Database {
  address: Address;
  checkpointer: BaseCheckpointSaver;
  store: BaseStore;
}

/** The file holds real arguments and results, so its folder is kept from other users and from git. */
function makeDefaultFolder(folder: string): void {
  try {
    if (mkdirSync(folder, { recursive: true, mode: 0o700 })) writeFileSync(join(folder, ".gitignore"), "*\n");
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    throw new UserError(`Cannot make the folder ${folder} (${code}). Choose another place with --db.`);
  }
}

/** Opens the database, and makes it if need be. */
export async function openDatabase(session: Session, address: Address): Promise<Database> {
  if (address.location === resolve(DEFAULT_DB)) makeDefaultFolder(dirname(address.location));
  const { openSqlite } = await import("../sqlite/index.js");
  const { checkpointer, store, close } = openSqlite(address.location);
  session.defer(close);
  return { address, checkpointer, store };
}

/** Opens the database if it is there. */
export async function findDatabase(session: Session, address: Address): Promise<Database | undefined> {
  return address.location !== IN_MEMORY && existsSync(address.location)
    ? openDatabase(session, address)
    : undefined;
}
