import { existsSync, readFileSync } from "node:fs";
import { setTimeout as pause } from "node:timers/promises";
import { sql } from "../../scripts/postgres-server.js";
import { type Bench, onSite } from "./site.js";
import type { Finding, Usage } from "./workload.js";

const CONCURRENCY = 32;
const BATCHES = 10;
const MOST_GROWTH = 0.2;
const TICK_MS = 10;

const COUNTERS = `
SELECT xact_commit::float AS statements, pg_snapshot_xmax(pg_current_snapshot())::text::float AS writes,
  (tup_inserted + tup_updated + tup_deleted)::float AS rows,
  (pg_current_wal_lsn() - '0/0')::float AS log, pg_database_size(datname)::float AS disk
FROM pg_stat_database WHERE datname = current_database()`;

type Counters = Record<"statements" | "writes" | "rows" | "log" | "disk" | "serverMs", number>;

/** A backend reports its counts, and on Linux hands its CPU time to the server's process, as it ends. */
async function counters({ server }: Bench, url: string): Promise<Counters> {
  await pause(1000);
  const stat = `/proc/${server.pid}/stat`;
  const ticks = existsSync(stat) ? readFileSync(stat, "utf8").split(" ").slice(13, 17) : [Number.NaN];
  const serverMs = TICK_MS * ticks.reduce<number>((sum, part) => sum + Number(part), 0);
  return { ...((await sql<Counters>(url, COUNTERS))[0] as Counters), serverMs };
}

const megabytes = (bytes: number): string => (bytes / 1e6).toFixed(1);

/** One worker does all the runs, in ten batches. Its memory is read after each, after a collection. */
export function footprint(bench: Bench, runs: number): Promise<Finding> {
  return onSite(bench, async (site) => {
    const batch = Math.ceil(runs / BATCHES);
    const usage = await site.addWorker(CONCURRENCY);
    const before = await counters(bench, site.url);
    const samples: Usage[] = [];
    while (samples.length < BATCHES) {
      const ids = await site.submit(batch);
      // Waiting on the last one first keeps the polling out of the counts.
      for (const id of ids.reverse()) await site.queue.result(id);
      samples.push(await usage());
      console.error(`${samples.length * batch} of ${BATCHES * batch} runs finished`);
    }
    await site.close();
    const after = await counters(bench, site.url);
    await site.checkRuns();

    const each = (name: keyof Counters, unit = 1): string =>
      ((after[name] - before[name]) / (BATCHES * batch) / unit).toFixed(1);
    const [first, last] = [samples[0], samples.at(-1)] as [Usage, Usage];
    const growth = (of: "heap" | "rss"): number => Math.max(...samples.map((one) => one[of])) / first[of] - 1;
    const memory = (label: string, of: "heap" | "rss"): string =>
      `| ${label} | ${megabytes(first[of])} | ${megabytes(last[of])} | ${(100 * growth(of)).toFixed(1)}% |`;
    return {
      lines: [
        "| for each run, from `submit` to `result` | |",
        "|---|---|",
        `| statements; those that write | ${each("statements")}; ${each("writes")} |`,
        `| rows written | ${each("rows")} |`,
        `| kept on disk with indexes; write-ahead log, KB | ${each("disk", 1000)}; ${each("log", 1000)} |`,
        `| CPU of the worker; of the server, ms | ${((last.cpuMs - first.cpuMs) / ((BATCHES - 1) * batch)).toFixed(1)}; ${each("serverMs")} |`,
        "",
        `| one worker's memory | after ${batch} runs, MB | after ${BATCHES * batch}, MB | most growth |`,
        "|---|---|---|---|",
        memory("heap", "heap"),
        memory("resident", "rss"),
      ],
      targets: (["heap", "rss"] as const).map((of) => ({
        name: `${of} grows by less than ${100 * MOST_GROWTH}% after the first ${batch} runs`,
        met: growth(of) < MOST_GROWTH,
      })),
    };
  });
}
