/** The entry as `require` gets it, which cannot load a module that awaits. */
import { forQueue } from "./driver.js";
import type * as entry from "./index.js";
import { openWith } from "./open.js";
import * as packages from "./packages.js";
import { queueWith } from "./queue.js";
import { workerWith } from "./worker.js";

export { PostgresFault } from "./faults.js";
export { RunError } from "./status.js";

export const openPostgres: typeof entry.openPostgres = (url) => openWith(packages, url);
export const createQueue: typeof entry.createQueue = (url) => queueWith(forQueue(packages), url);
export const startWorker: typeof entry.startWorker = (options) => workerWith(forQueue(packages), options);
