import type { BaseCheckpointSaver, CheckpointTuple } from "@langchain/langgraph";
import { UserError } from "../core/errors.js";
import { isRecord } from "../core/json.js";
import type { Progress } from "../core/progress.js";
import { type Report, ReportSchema } from "../core/report.js";
import { FORMAT_VERSION } from "../core/shapes.js";
import { createDetourAgent } from "../graph/agent.js";
import { RunStateSchema } from "../nodes/node.js";
import { lockOf, withSaver } from "../run/pregel.js";
import { Run } from "../run/run.js";
import type { Address } from "./address.js";
import type { Database } from "./database.js";
import { readLaunch } from "./launch.js";
import { type Question, questionOf } from "./questions.js";

export interface Unfinished {
  status: "waiting" | "running" | "stopped";
  progress: Progress;
  question?: Question;
  /** Its journal, unless it stopped before it had one. */
  run?: Run;
}

/** The latest run of a thread, as the database has it. */
export type Stored = { id: string; updatedAt: string } & (
  | { status: Report["status"]; report: Report }
  | Unfinished
);

export const NO_PROGRESS: Progress = {
  version: FORMAT_VERSION,
  steps: [],
  failures: [],
  detours: [],
  usage: { modelCalls: 0, inputTokens: 0, outputTokens: 0, toolCalls: 0, cost: 0, ms: 0 },
};

const PAGE = 200;

export const threadOf = (id: string): { configurable: { thread_id: string } } => ({
  configurable: { thread_id: id },
});

export function unknownRun(id: string, { name }: Address): UserError {
  return new UserError(
    `There is no run "${id}" in ${name}. \`detour list\` shows the runs, and --db names another database.`,
  );
}

/** A run's journal, only to read. */
export function journalled(saver: BaseCheckpointSaver, id: string, runId: string): Promise<Run> {
  return Run.open(runId, withSaver(threadOf(id), saver));
}

async function isRunning(saver: BaseCheckpointSaver, id: string, runId: string): Promise<boolean> {
  const tryLock = lockOf(withSaver(threadOf(id), saver), runId);
  if (!tryLock) return false;
  const release = await tryLock();
  await release?.(false);
  return !release;
}

async function fromTuple(
  checkpointer: BaseCheckpointSaver,
  id: string,
  tuple: CheckpointTuple,
): Promise<Stored | undefined> {
  const { ts: updatedAt, channel_values: channels } = tuple.checkpoint;
  const named = RunStateSchema.safeParse(channels.run).data;
  if (!named) {
    // A graph that has the agent as a subgraph may have kept its report. Other graphs' threads are no runs.
    const { report } = channels;
    if (isRecord(report) && ReportSchema.safeParse(report).success)
      return { id, updatedAt, status: (report as Report).status, report: report as Report };
    if (!(await readLaunch(checkpointer, id))) return undefined;
  }
  const { values, next, tasks } = await createDetourAgent({ checkpointer }).getState(threadOf(id));
  const { report, progress = NO_PROGRESS } = values as { report?: Report; progress?: Progress };
  if (report && next.length === 0) return { id, updatedAt, status: report.status, report };

  const runId: string | undefined = report ? undefined : values.run?.id;
  if (runId === undefined) return { id, updatedAt, status: "stopped", progress: NO_PROGRESS };
  const run = await journalled(checkpointer, id, runId);
  const known = { id, updatedAt, progress, run };
  // The checkpoint keeps an interrupt after it has been answered. The journal knows which is open.
  const open = tasks.flatMap(({ interrupts }) => interrupts).find((one) => one.id === run.ledger.pause?.id);
  if (open?.id) return { ...known, status: "waiting", question: questionOf(open.id, open.value) };
  return { ...known, status: (await isRunning(checkpointer, id, runId)) ? "running" : "stopped" };
}

export async function readStored({ checkpointer }: Database, id: string): Promise<Stored | undefined> {
  const tuple = await checkpointer.getTuple(threadOf(id));
  return tuple && fromTuple(checkpointer, id, tuple);
}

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

/** The runs, the last changed first. One that cannot be read is passed to `skipped`, and hides no other. */
export async function* storedRuns(
  { checkpointer }: Database,
  skipped: (id: string, error: unknown) => undefined,
): AsyncGenerator<Stored> {
  for await (const [id, tuple] of latestTuples(checkpointer)) {
    const stored = await fromTuple(checkpointer, id, tuple).catch((error: unknown) => skipped(id, error));
    if (stored) yield stored;
  }
}
