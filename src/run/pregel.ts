/** Everything that leans on LangGraph's internal config keys is here, and a test pins each of them. */
import type { RunnableConfig } from "@langchain/core/runnables";
import type { BaseCheckpointSaver, LangGraphRunnableConfig } from "@langchain/langgraph";
import type { Env } from "../core/env.js";
import { UserError } from "../core/errors.js";
import { Journal } from "../memory/journal.js";
import type { Call } from "../memory/task.js";
import { sleep } from "../resilience/deadline.js";

const ANCESTOR_WAIT_MS = 10_000;

/** The config key that keeps the caller's `recursionLimit` for graphs that tools run. */
export const CALLERS_LIMIT = "__detour_recursion_limit";

function saverOf(config: RunnableConfig): BaseCheckpointSaver | undefined {
  return config.configurable?.__pregel_checkpointer;
}

export function journalOf(config: RunnableConfig, runId: string): Journal | undefined {
  const saver = saverOf(config);
  return saver && new Journal(saver, config.configurable?.thread_id, runId);
}

export function isNested(config: RunnableConfig | undefined): boolean {
  return config?.configurable?.__pregel_read !== undefined;
}

/** The same for every execution of one node task, across interrupts. */
export function visitOf(config: RunnableConfig): string {
  return String(config.configurable?.__pregel_task_id);
}

/**
 * Waits until the checkpoints that lead to this node are saved, a parent graph's too. Otherwise a crash
 * would lose the run's id, and the resumed thread would start a new run and repeat its writes.
 */
export async function ancestorsSaved(config: RunnableConfig, signal: AbortSignal, env: Env): Promise<void> {
  const saver = saverOf(config);
  const { thread_id, checkpoint_map = {}, __pregel_durability } = config.configurable ?? {};
  const giveUpAt = env.now() + (__pregel_durability === "exit" ? 0 : ANCESTOR_WAIT_MS);
  for (const [checkpoint_ns, checkpoint_id] of saver ? Object.entries(checkpoint_map) : []) {
    while (!(await saver?.getTuple({ configurable: { thread_id, checkpoint_ns, checkpoint_id } }))) {
      if (env.now() >= giveUpAt) {
        throw new UserError(
          "The thread's checkpoint is not saved, so a write could be repeated after a crash, and none was started. " +
            'Use durability "sync" or "async", not "exit", also in any parent graph.',
        );
      }
      await sleep(10, signal, env);
    }
  }
}

/**
 * Config keys that give one call its own interrupts and subgraphs. LangGraph numbers both by their order
 * within a node, so calls that run side by side would get each other's answers and checkpoints.
 */
export function isolated(
  config: LangGraphRunnableConfig,
  call: Call,
  serial: number,
): Record<string, unknown> {
  const { __pregel_scratchpad: scratchpad, __pregel_send: send } = config.configurable ?? {};
  const answered = call.question?.id !== undefined && call.answers.length > 0;
  return {
    __pregel_scratchpad: {
      ...scratchpad,
      interruptCounter: -1,
      resume: [...call.answers],
      nullResume: undefined,
      subgraphCounter: serial,
    },
    __pregel_send: (writes: [string, unknown][]) =>
      send?.(writes.filter(([channel]) => channel !== "__resume__")),
    __pregel_resuming: answered,
    __pregel_resume_map: answered ? { [call.question?.id as string]: call.answers.at(-1) } : {},
  };
}
