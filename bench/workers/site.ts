import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import { createQueue, type Queue } from "detour-planner/postgres";
import { type PostgresServer, sql } from "../../scripts/postgres-server.js";
import { inputFor, type Usage } from "./workload.js";

export interface Bench {
  server: PostgresServer;
  program: string;
}

function reply<T>(child: ChildProcess): Promise<T> {
  return new Promise((resolve, reject) => {
    const ended = (): void => reject(new Error("A worker ended by itself."));
    child.once("exit", ended).once("message", (message) => {
      child.off("exit", ended);
      resolve(message as T);
    });
  });
}

/** An empty database with its queue and its worker processes. */
export class Site {
  readonly queue: Queue;
  private readonly children: ChildProcess[] = [];
  private submitted = 0;

  constructor(
    private readonly program: string,
    readonly url: string,
  ) {
    this.queue = createQueue(url);
  }

  async addWorker(concurrency: number): Promise<() => Promise<Usage>> {
    const child = fork(this.program, [this.url, String(concurrency)], { execArgv: ["--expose-gc"] });
    this.children.push(child);
    await reply(child);
    return () => {
      child.send("usage");
      return reply<Usage>(child);
    };
  }

  submit(runs: number): Promise<string[]> {
    return Promise.all(
      Array.from({ length: runs }, () => this.queue.submit(inputFor(`order-${this.submitted++}`))),
    );
  }

  /** A figure from runs that went wrong would be worthless. */
  async checkRuns(): Promise<void> {
    const [bad] = await sql<{ outcome: string }>(
      this.url,
      `SELECT outcome FROM detour.runs
       WHERE status = 'failed' OR status = 'finished' AND outcome::json #>> '{report,status}' <> 'completed' LIMIT 1`,
    );
    if (bad) throw new Error(`A run did not complete: ${bad.outcome}`);
  }

  async close(): Promise<void> {
    const ends = this.children.splice(0).map((child) => child.kill("SIGKILL") && once(child, "exit"));
    await Promise.all([...ends, this.queue.close()]);
  }
}

export async function onSite<T>({ server, program }: Bench, work: (site: Site) => Promise<T>): Promise<T> {
  const site = new Site(program, await server.newDatabase());
  try {
    return await work(site);
  } finally {
    await site.close();
  }
}
