import { createQueue, openPostgres, startWorker } from "detour-planner/postgres";
import { expect, onTestFinished } from "vitest";
import { step } from "./scenario.js";

export const APPROVE = { decisions: [{ type: "approve" }] };

/** An input that calls these tools one after another. */
export const chain = (...tools) => ({
  plan: { steps: tools.map((tool, n) => step(`s${n}`, tool, { n }, n > 0 ? { after: [`s${n - 1}`] } : {})) },
});

export const eventually = (read) => expect.poll(read, { timeout: 50_000, interval: 50 });

/** A queue on an empty database, with ways to add workers and storage that all end with the test. */
export async function siteOn(postgres) {
  const url = await postgres.newDatabase();
  const queue = createQueue(url);
  const events = [];
  onTestFinished(queue.close);
  return {
    url,
    queue,
    events,
    storage() {
      const storage = openPostgres(url);
      onTestFinished(storage.close);
      return storage;
    },
    worker(agent, options = {}) {
      const worker = startWorker({
        url,
        agent: { ...agent, retry: { initialDelayMs: 0 } },
        concurrency: 4,
        drainMs: 0,
        handleSignals: false,
        onEvent: (event) => events.push(event),
        ...options,
      });
      onTestFinished(worker.stop);
      return worker;
    },
    async until(id, status) {
      await eventually(async () => (await queue.status(id)).status).toBe(status);
      return queue.status(id);
    },
  };
}
