/** The entry as `require` gets it, which cannot load a module that awaits. */
import { openWith, type SqliteStorage } from "./open.js";
import { Database, SqliteSaver } from "./packages.js";

export { SqliteFault } from "./faults.js";

export function openSqlite(path: string): SqliteStorage {
  return openWith({ Database, SqliteSaver }, path);
}
