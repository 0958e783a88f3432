import { setTimeout as sleep } from "node:timers/promises";
import type { Database } from "./database.js";
import type { Leg } from "./dialogue.js";
import { type OutcomeFlags, resumeHint } from "./outcome.js";
import { canDraw, note } from "./output.js";
import type { Session } from "./session.js";
import { progressIn, requireStored, type Stored } from "./stored.js";

const POLL_MS = 200;
/** Drawing reads the whole journal, where the status is one row. */
const POLLS_A_DRAWING = 5;

/** Hands answers to the queue, and watches a worker take the run on. */
export async function follower(
  session: Session,
  db: Database,
  id: string,
  flags: OutcomeFlags,
): Promise<Leg> {
  const queue = await db.queue();
  const view = canDraw ? (await import("./view/live.js")).liveView(id) : undefined;
  session.farewell = resumeHint("The run stays in the queue. To follow it:", id, db.address, flags);

  async function watch(): Promise<Stored> {
    let told: string | undefined;
    for (let polls = 0; ; polls += 1) {
      const { status } = await queue.status(id);
      if (status !== "queued" && status !== "running") return requireStored(db, id);
      const drawn =
        view && status === "running" && polls % POLLS_A_DRAWING === 0
          ? await requireStored(db, id)
          : undefined;
      session.signal.throwIfAborted();
      if (drawn) view?.begin(progressIn(drawn));
      // A worker that is free takes a run before the second look.
      if (polls > 0 && status !== told) {
        note(status === "queued" ? "queued: waiting for a worker" : "running: a worker has it");
        told = status;
      }
      await sleep(POLL_MS);
    }
  }

  return async (_from, answers) => {
    if (answers) await queue.resume(id, answers);
    let stored: Stored | undefined;
    try {
      stored = await session.unlessStopped(watch());
      return stored;
    } finally {
      view?.rest(stored && progressIn(stored));
    }
  };
}
