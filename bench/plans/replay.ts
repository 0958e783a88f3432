import { setImmediate } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { createDetourAgent, type Report } from "detour-planner";
import { stubTool } from "detour-planner/testing";
import type { Mode } from "../fault-modes.js";
import type { RunnableTask, ToolEntry } from "./data.js";
import { ANSWER, planOf } from "./translate.js";

export interface Fault extends Mode {
  victim: string;
}

export interface Call {
  /** Absent for a call that matches no step of the task. */
  step?: string;
  failed: boolean;
}

export interface Replay {
  report: Report;
  calls: Call[];
  rounds: number;
}

export const RETRIES = 2;

/** Holds calls until nothing else can start, then lets them finish together. */
class Rounds {
  count = 0;
  private open?: Promise<void>;

  join(): Promise<void> {
    this.open ??= setImmediate().then(() => {
      this.count += 1;
      this.open = undefined;
    });
    return this.open;
  }
}

/** Runs a task's plan against simulated tools. */
export async function replay(
  task: RunnableTask,
  entries: readonly ToolEntry[],
  fault?: Fault,
): Promise<Replay> {
  const calls: Call[] = [];
  const rounds = new Rounds();
  const answer = async (name: string, args: unknown): Promise<unknown> => {
    const step = task.steps.find((one) => one.tool === name && isDeepStrictEqual(one.expectedArgs, args));
    const first = !calls.some((call) => call.step === step?.id);
    const failed = !step || (step.id === fault?.victim && (first || fault.lasts === "permanent"));
    calls.push({ step: step?.id, failed });
    await rounds.join();
    if (!step) throw new Error("No step of the task makes this call");
    if (!failed) return step.returns;
    if (fault?.kind === "bad result") return {};
    throw Object.assign(new Error("Service Unavailable"), { status: 503 });
  };
  const tools = entries
    .filter(({ set, name }) => set === task.set && task.steps.some((step) => step.tool === name))
    .map(({ name, outputs }) =>
      stubTool(name, [(args: unknown) => answer(name, args)], {
        effect: "read",
        check: (result) => Object.keys(outputs).every((key) => key in result),
      }),
    );
  const agent = createDetourAgent({
    tools: [...tools, ANSWER],
    retry: { retries: RETRIES, initialDelayMs: 0 },
  });
  const { report } = await agent.invoke({ plan: planOf(task) });
  return { report, calls, rounds: rounds.count };
}
