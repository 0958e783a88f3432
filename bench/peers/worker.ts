/** Holds one runtime and runs the jobs that its parent sends. It never calls `exit`, so stray timers show. */
import { type Job, performer } from "./job.js";
import { RUNTIMES, type RuntimeName } from "./runtimes/index.js";

export type Order = Job | "abort" | "collect";

const perform = performer(await RUNTIMES[process.argv[2] as RuntimeName]());
let caller = new AbortController();

process.on("message", async (order: Order) => {
  if (order === "abort") return caller.abort();
  if (order === "collect") return globalThis.gc?.();
  caller = new AbortController();
  const outcome = await perform(order, caller.signal);
  if (process.connected) process.send?.(outcome);
});
process.send?.("ready");
