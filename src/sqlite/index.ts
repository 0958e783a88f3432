export { SqliteFault } from "./faults.js";
export { openSqlite, type SqliteStorage } from "./open.js";
export type { PruneOptions } from "./prune.js";
