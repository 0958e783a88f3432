import { fork } from "node:child_process";
import { extname } from "node:path";
import { fileURLToPath } from "node:url";
import type { Job, Outcome } from "./job.js";
import type { RuntimeName } from "./runtimes/index.js";
import type { Order } from "./worker.js";

export interface Worker {
  /** Rejects if the process ends first. */
  run(job: Job): Promise<Outcome>;
  tell(order: Exclude<Order, Job>): void;
  /** Lets the process end by itself, and waits for that. */
  release(): Promise<void>;
  kill(): Promise<void>;
}

const EXTENSION = extname(import.meta.url);
const PROGRAM = fileURLToPath(new URL(`worker${EXTENSION}`, import.meta.url));
const FLAGS = ["--expose-gc", ...(EXTENSION === ".ts" ? ["--import", "tsx"] : [])];

/** A process that has loaded one runtime. Its environment is empty, so no key, proxy or tracing reaches it. */
export async function startWorker(runtime: RuntimeName): Promise<Worker> {
  const child = fork(PROGRAM, [runtime], {
    env: {},
    execArgv: FLAGS,
    stdio: ["ignore", "ignore", "pipe", "ipc"],
  });
  let complaints = "";
  child.stderr?.on("data", (text) => {
    complaints = `${complaints}${text}`.slice(-2000);
  });
  const ended = new Promise<void>((resolve) => child.once("exit", () => resolve()));
  const reply = <T>(): Promise<T> =>
    new Promise((resolve, reject) => {
      child.once("message", (message) => resolve(message as T));
      void ended.then(() => reject(new Error(`The process of ${runtime} ended.\n${complaints}`)));
    });
  // An order for a process that has just been killed is of no account.
  const tell = (order: Order): void => void child.send(order, () => {});
  await reply();
  return {
    tell,
    run(job) {
      tell(job);
      return reply();
    },
    release() {
      if (child.connected) child.disconnect();
      return ended;
    },
    kill() {
      child.kill("SIGKILL");
      return ended;
    },
  };
}
