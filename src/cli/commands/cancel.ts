import { UserError } from "../../core/errors.js";
import { addressOf } from "../address.js";
import { queueUrlOf } from "../database.js";
import { EXIT } from "../exit.js";
import type { DbFlags } from "../flags.js";
import { standingOf } from "../outcome.js";
import { note } from "../output.js";
import type { Session } from "../session.js";
import { findRun, requireStored } from "../stored.js";

export async function cancel(session: Session, id: string, flags: DbFlags): Promise<number> {
  const address = addressOf(flags.db);
  queueUrlOf(address);
  const [db, before] = await findRun(session, id, address);
  if (!("report" in before)) {
    if (!before.inQueue)
      throw new UserError(`The run "${id}" is not in the queue. It goes on only while a process runs it.`);
    await (await db.queue()).cancel(id);
  }
  const stored = await requireStored(db, id);
  note("report" in stored ? "The run has already ended." : standingOf(stored, address, {}));
  return stored.status === "cancelled" ? EXIT.completed : EXIT.failed;
}
