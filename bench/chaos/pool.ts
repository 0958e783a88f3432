import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";

/** Keeps a worker loading ahead of its turn, since loading takes longer than most lives. */
export class Pool {
  private readonly living = new Set<ChildProcess>();
  private spare: Promise<ChildProcess>;

  constructor(private readonly program: string) {
    this.spare = this.start();
  }

  take(): Promise<ChildProcess> {
    const taken = this.spare;
    this.spare = this.start();
    return taken;
  }

  async close(): Promise<void> {
    await Promise.all([...this.living].map((child) => child.kill("SIGKILL") && once(child, "exit")));
  }

  private start(): Promise<ChildProcess> {
    const child = fork(this.program, [], { execArgv: [] });
    this.living.add(child);
    const ready = new Promise<ChildProcess>((resolve, reject) => {
      child.once("message", () => resolve(child));
      child.once("error", reject);
      child.once("exit", (code) => {
        this.living.delete(child);
        reject(new Error(`A worker ended with code ${code} before it was ready.`));
      });
    });
    // The last spare is never taken.
    ready.catch(() => {});
    return ready;
  }
}
