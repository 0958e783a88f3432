import type { BaseCheckpointSaver, BaseStore } from "@langchain/langgraph";
import type { PruneOptions } from "../memory/finished.js";
import { RUN_LOCK } from "../memory/lock.js";
import { addressOf } from "./address.js";
import { asPool, Database, RESTART_PATIENCE_MS } from "./database.js";
import { OUTSIDE_QUEUE, RunLocks } from "./locks.js";
import { prune } from "./prune.js";
import { saverOn } from "./saver.js";
import { SCHEMA, setUp } from "./schema.js";
import { AnyTextStore, langGraphStore } from "./store.js";

/** One PostgreSQL database, as `createDetourAgent` takes it. */
export interface PostgresStorage {
  /** LangGraph's `PostgresSaver`, which here also keeps two processes from running one thread. */
  checkpointer: BaseCheckpointSaver;
  /** A LangGraph store in the same database. */
  store: BaseStore;
  /** Deletes the threads whose latest run has ended, and returns their ids. */
  prune(options?: PruneOptions): Promise<string[]>;
  /** Closes the connections. A second call does nothing. */
  close(): Promise<void>;
}

/** Keeps runs in PostgreSQL. It connects, and makes its tables if need be, on first use. */
export function openPostgres(url: string): PostgresStorage {
  const address = addressOf(url, "openPostgres");
  const db = new Database(address, { prepare: () => setUp(address), patienceMs: RESTART_PATIENCE_MS });
  const locks = new RunLocks(address);
  const checkpointer = Object.assign(saverOn(db, OUTSIDE_QUEUE), { [RUN_LOCK]: locks });
  return {
    checkpointer,
    store: new AnyTextStore(langGraphStore(asPool(db.query), SCHEMA)),
    prune: (options) => prune(db, checkpointer, options),
    close: async () => void (await Promise.all([db.close(), locks.close()])),
  };
}
