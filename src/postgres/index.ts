export type { PruneOptions } from "../memory/finished.js";
export { PostgresFault } from "./faults.js";
export { openPostgres, type PostgresStorage } from "./open.js";
export { createQueue, type Queue } from "./queue.js";
export { RunError, type RunStatus } from "./status.js";
export { startWorker, type Worker } from "./worker.js";
export type { WorkerEvent, WorkerOptions } from "./worker-options.js";
