import { setTimeout as pause } from "node:timers/promises";
import { sql } from "../../scripts/postgres-server.js";
import { type Bench, onSite } from "./site.js";
import { type Finding, TOOL_WAIT_MS, TOOLS } from "./workload.js";

const TARGET = 3.5;
const MANY = 4;
/** A fresh process runs slowly until its code is compiled, so a share of the time is not counted. */
const WARM_UP = 0.5;

function runsPerSecond(bench: Bench, workers: number, concurrency: number, seconds: number): Promise<number> {
  return onSite(bench, async (site) => {
    const most = (workers * concurrency * 1000) / (Object.keys(TOOLS).length * TOOL_WAIT_MS);
    await site.submit(Math.ceil(most * (seconds * (1 + WARM_UP) + 5)));
    await Promise.all(Array.from({ length: workers }, () => site.addWorker(concurrency)));
    await pause(seconds * (1 + WARM_UP) * 1000);
    const [row] = await sql<{ finished: string; left: string }>(
      site.url,
      `SELECT count(*) FILTER (WHERE status = 'finished' AND changed_at > now() - $1 * interval '1 s') AS finished,
         count(*) FILTER (WHERE status = 'queued') AS left
       FROM detour.runs`,
      [seconds],
    );
    if (Number(row?.left) === 0) throw new Error("The workers ran out of runs.");
    await site.checkRuns();
    return Number(row?.finished) / seconds;
  });
}

/** The first concurrency is held to the target. A higher one shows where this machine's cores run out. */
export async function throughput(bench: Bench, concurrencies: number[], seconds: number): Promise<Finding> {
  const lines = [
    "| runs at once per worker | one worker, runs/s | four workers, runs/s | ratio |",
    "|---|---|---|---|",
  ];
  const ratios: number[] = [];
  for (const concurrency of concurrencies) {
    const one = await runsPerSecond(bench, 1, concurrency, seconds);
    const many = await runsPerSecond(bench, MANY, concurrency, seconds);
    ratios.push(many / one);
    lines.push(`| ${concurrency} | ${one.toFixed(1)} | ${many.toFixed(1)} | ${(many / one).toFixed(2)} |`);
  }
  const name = `four workers finish ${TARGET} times the runs of one, at a concurrency of ${concurrencies[0]}`;
  return { lines, targets: [{ name, met: (ratios[0] ?? 0) >= TARGET }] };
}
