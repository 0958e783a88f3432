import type { ChildProcess } from "node:child_process";
import { once } from "node:events";
import type { Ledger } from "./ledger.js";
import type { Job, Message } from "./protocol.js";

const STUCK_MS = 120_000;

/** Has a worker do a job until it is killed or every run has ended. */
export async function live(
  child: ChildProcess,
  job: Job,
  ledger: Ledger,
  onMessage: (message: Message) => void,
): Promise<void> {
  const { worker, kill, runs } = job;
  let [ended, seen, stuck] = [0, 0, false];
  let clock: NodeJS.Timeout | undefined;
  const die = (): void => {
    child.kill("SIGKILL");
    ledger.callers.delete(worker);
  };
  const watchdog = setTimeout(() => {
    stuck = true;
    die();
  }, STUCK_MS);
  ledger.callers.set(worker, (moment) => {
    if (kill?.moment === "by the clock") clock ??= setTimeout(die, kill.count);
    if (moment === kill?.moment && ++seen === kill.count) die();
  });
  child.on("message", (message: Message) => {
    onMessage(message);
    if (message.type === "ended" && ++ended === runs.length) die();
  });
  child.send(job);
  const [code, signal] = await once(child, "close");
  ledger.callers.delete(worker);
  clearTimeout(clock);
  clearTimeout(watchdog);
  if (stuck) throw new Error(`A worker hung on the runs ${runs.join(", ")}.`);
  if (signal !== "SIGKILL")
    throw new Error(`A worker ended by itself (${signal ?? code}) on ${runs.join(", ")}.`);
}
