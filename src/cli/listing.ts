import type { BaseCheckpointSaver, CheckpointTuple } from "@langchain/langgraph";
import type { Database } from "./database.js";
import { type Stored, storedAt, threadOf } from "./stored.js";

const PAGE = 200;

/** The latest checkpoint of each thread, the last changed first. */
async function* latestTuples(checkpointer: BaseCheckpointSaver): AsyncGenerator<[string, CheckpointTuple]> {
  const seen = new Set<string>();
  let before: CheckpointTuple["config"] | undefined;
  for (let count = PAGE; count === PAGE; ) {
    count = 0;
    for await (const tuple of checkpointer.list(
      { configurable: { checkpoint_ns: "" } },
      { limit: PAGE, before },
    )) {
      const id = String(tuple.config.configurable?.thread_id);
      count += 1;
      before = tuple.config;
      if (!seen.has(id)) yield [id, tuple];
      seen.add(id);
    }
  }
}

/** The runs that changed last, newest first. One that cannot be read is passed to `skipped`, and hides no other. */
export async function latestRuns(
  db: Database,
  limit: number,
  skipped: (id: string, error: unknown) => void,
): Promise<Stored[]> {
  const runs = new Map<string, Stored>();
  const add = async (id: string, tuple: CheckpointTuple | undefined): Promise<void> => {
    const stored = await storedAt(db, id, tuple).catch((error: unknown) => skipped(id, error));
    if (stored) runs.set(id, stored);
  };
  for await (const [id, tuple] of latestTuples(db.checkpointer)) {
    await add(id, tuple);
    if (runs.size === limit) break;
  }
  for (const { id } of await db.queued({ limit }))
    if (!runs.has(id)) await add(id, await db.checkpointer.getTuple(threadOf(id)));
  return [...runs.values()].sort((a, b) => Date.parse(b.updatedAt) - Date.parse(a.updatedAt)).slice(0, limit);
}
