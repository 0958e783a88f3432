import { once } from "node:events";
import { setTimeout as pause } from "node:timers/promises";
import type { PostgresServer } from "../../../scripts/postgres-server.js";
import { between, pick } from "../dice.js";
import type { Ledger, LedgerMoment } from "../ledger.js";
import type { Fleet, Member } from "./fleet.js";

export interface Strike {
  kind: "kill" | "freeze" | "restart";
  how: string;
  from: number;
  to?: number;
}

export interface Battlefield {
  fleet: Fleet;
  ledger: Ledger;
  server: PostgresServer;
  leaseMs: number;
  signal: AbortSignal;
  strikes: Strike[];
}

const MOMENTS = ["before a charge", "after a charge", "after a reply", "by the clock"] as const;
const DOWN_MS = 2000;
const LONGEST_AIM_MS = 5000;

async function victim({ fleet, signal }: Battlefield, label: string): Promise<Member> {
  for (;;) {
    const working = [...fleet.members].filter(({ state }) => state === "working");
    if (working.length > 0) {
      const member = pick(working, label, "victim");
      member.state = "struck";
      member.struckAt = undefined;
      return member;
    }
    await pause(100, undefined, { signal });
  }
}

/** Calls `act` at the worker's next such moment, or by the clock if none comes. Returns which it was. */
function at({ ledger }: Battlefield, { name }: Member, label: string, act: () => void): Promise<string> {
  const wanted = pick(MOMENTS, label, "moment");
  return new Promise((resolve) => {
    const fire = (moment: LedgerMoment | "by the clock"): void => {
      clearTimeout(timer);
      ledger.callers.set(name, () => {});
      act();
      resolve(moment);
    };
    const timer = setTimeout(
      fire,
      wanted === "by the clock" ? between(1, 500, label) : LONGEST_AIM_MS,
      "by the clock",
    );
    ledger.callers.set(name, (moment) => moment === wanted && fire(moment));
  });
}

export async function kill(field: Battlefield, label: string): Promise<void> {
  const member = await victim(field, label);
  const how = await at(field, member, label, () => field.fleet.kill(member));
  field.strikes.push({ kind: "kill", how, from: Date.now() });
}

/** Has the worker freeze itself as its next charge is about to leave, or by the clock if none comes. */
async function atNextCharge({ child }: Member): Promise<string> {
  child.send({ freezeWithinMs: LONGEST_AIM_MS });
  const [how] = await Promise.race([once(child, "freezing"), once(child, "exit")]);
  return String(how);
}

/** The worker wakes a while after others have taken its runs over, or every third time, just about then. */
export async function freeze(field: Battlefield, label: string, number: number): Promise<void> {
  const { leaseMs, signal } = field;
  const member = await victim(field, label);
  const how =
    number % 2 === 0
      ? await atNextCharge(member)
      : await at(field, member, label, () => member.child.kill("SIGSTOP"));
  member.struckAt = Date.now();
  field.strikes.push({ kind: "freeze", how, from: member.struckAt });
  const share = number % 3 === 2 ? between(80, 110, label) : between(140, 160, label);
  await pause((leaseMs * share) / 100, undefined, { signal }).finally(() => member.child.kill("SIGCONT"));
  member.state = "working";
}

export async function restart(
  { server, strikes }: Battlefield,
  _label: string,
  number: number,
): Promise<void> {
  const how = number % 2 === 0 ? "crash" : "fast";
  const strike: Strike = { kind: "restart", how, from: Date.now() };
  strikes.push(strike);
  await server.stop(how);
  await pause(DOWN_MS);
  await server.start();
  strike.to = Date.now();
}
