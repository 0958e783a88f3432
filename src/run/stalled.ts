import type { LangGraphRunnableConfig } from "@langchain/langgraph";
import type { Fault } from "../core/fault.js";
import { CUT_SHORT } from "../resilience/faults.js";
import { recordFault } from "./recovery/retry.js";
import type { Run } from "./run.js";
import type { Setup } from "./setup.js";
import { Visit } from "./visit.js";

const STALLED: Fault = {
  ...CUT_SHORT,
  message: "Its worker stopped answering while this call was in flight, and may still send it",
  cutOff: true,
};

/** A frozen process can send a call when it wakes, so `confirm` may find that such a call happened, but not that it never will. */
export function doubtStalledCalls(run: Run, setup: Setup, config: LangGraphRunnableConfig): void {
  const visit = new Visit(run, setup, config, []);
  try {
    for (const task of run.ledger.tasks.filter(
      ({ status, effect }) => status === "running" && effect !== "read",
    )) {
      for (const call of task.calls.values())
        if (call.state === "started") recordFault(visit, task, call, STALLED, 0);
    }
  } finally {
    visit.release();
  }
}
