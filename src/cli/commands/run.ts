import { randomBytes } from "node:crypto";
import { UserError } from "../../core/errors.js";
import { type Address, addressOf, commandFor } from "../address.js";
import { type Database, openDatabase } from "../database.js";
import { drive } from "../drive.js";
import { equip, withModel } from "../equip.js";
import type { AgentFlags, DbFlags, InputFlags } from "../flags.js";
import { claimId, launchOf } from "../launch.js";
import { conclude } from "../outcome.js";
import type { Session } from "../session.js";
import { threadOf } from "../stored.js";
import { checkTask, needsModel, readTask } from "../task.js";
import { dryRun } from "./dry-run.js";

type RunFlags = AgentFlags & DbFlags & InputFlags & { id?: string; dryRun?: boolean };

/** Short enough to type. Its first character keeps spreadsheets and YAML from taking it for a number. */
export const freshId = (): string => `r${randomBytes(6).toString("hex")}`;

export function takenId(id: string, address: Address): UserError {
  return new UserError(
    `The id "${id}" is taken, so nothing was run. Choose another --id, or go on with that run: ${commandFor("resume", id, address)}`,
  );
}

export async function isTaken(db: Database, id: string): Promise<boolean> {
  return (await db.checkpointer.getTuple(threadOf(id))) !== undefined;
}

export async function run(session: Session, objective: string | undefined, flags: RunFlags): Promise<number> {
  const address = addressOf(flags.db);
  const task = await session.unlessStopped(readTask(objective, flags));
  const launch = launchOf(withModel(flags, needsModel(task)));
  const equipment = await equip(session, launch, flags.yes && !flags.dryRun);
  await checkTask(task, equipment);
  if (flags.dryRun) return dryRun(session, equipment, task.input, flags.json === true);

  session.signal.throwIfAborted();
  const db = await openDatabase(session, address);
  const id = flags.id ?? freshId();
  if ((await isTaken(db, id)) || !(await claimId(db.checkpointer, id, launch))) throw takenId(id, address);
  return conclude(await drive({ session, db, id, equipment, flags }, task), address, flags);
}
