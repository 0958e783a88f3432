/** The process that is measured. Asked by a message, it tells what it uses. */
import { setTimeout as pause } from "node:timers/promises";
import { tool } from "@langchain/core/tools";
import { withTraits } from "detour-planner";
import { startWorker } from "detour-planner/postgres";
import { z } from "zod";
import { RESULT_BYTES, TOOL_WAIT_MS, TOOLS, type Usage } from "./workload.js";

const [url = "", concurrency] = process.argv.slice(2);
const schema = z.object({ order: z.string() });

const tools = Object.entries(TOOLS).map(([name, effect]) => {
  const work = async ({ order }: z.infer<typeof schema>): Promise<object> => {
    await pause(TOOL_WAIT_MS);
    return {
      order,
      note: Buffer.from(crypto.getRandomValues(new Uint8Array(RESULT_BYTES / 2))).toString("hex"),
    };
  };
  return withTraits(tool(work, { name, description: `Does the ${name} of an order.`, schema }), { effect });
});

process.on("disconnect", () => process.exit());
process.on("message", () => {
  const { user, system } = process.cpuUsage();
  globalThis.gc?.();
  const { heapUsed, rss } = process.memoryUsage();
  process.send?.({ heap: heapUsed, rss, cpuMs: (user + system) / 1000 } satisfies Usage);
});
await startWorker({ url, agent: { tools }, concurrency: Number(concurrency) });
process.send?.("ready");
