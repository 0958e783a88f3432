import { isGraphInterrupt } from "@langchain/langgraph";
import { Misuse, Stop, UserError } from "../../core/errors.js";
import type { Fault } from "../../core/fault.js";
import { isRecord } from "../../core/json.js";
import { jsonOrNull } from "../../core/to-json.js";
import type { Tool } from "../../core/toolbox.js";
import type { Call, Task } from "../../memory/task.js";
import { THINK, unsummarised } from "../../planner/model/think.js";
import type { Outcome } from "../../resilience/attempt.js";
import { DeadlineError } from "../../resilience/deadline.js";
import { badResult, CUT_SHORT } from "../../resilience/faults.js";
import type { Result } from "../../resilience/inspect.js";
import { idOf } from "../call-id.js";
import { recordFault } from "../recovery/retry.js";
import type { Visit } from "../visit.js";
import { missingFact } from "./missing-fact.js";

/** One attempt that has been made. */
export interface Made {
  task: Task;
  call: Call;
  tool: Tool;
  ms: number;
}

function recordResult(visit: Visit, made: Made, { value, artifact, lossy }: Result): void {
  const { task, call, tool, ms } = made;
  const missing = missingFact(visit.ledger, task, tool.info, value);
  if (missing) {
    recordFault(visit, task, call, badResult(missing, task.effect, true), ms);
    return;
  }
  if (lossy)
    visit.flagStep(
      task,
      "resultChanged",
      `The result of "${task.step.id}" refers to itself; those links became "[circular]".`,
    );
  visit.record({
    type: "result",
    ...idOf(task, call),
    value,
    artifact,
    ms,
    at: visit.setup.env.now(),
  });
}

function isTimeout(error: unknown): boolean {
  if (error instanceof DeadlineError) return true;
  return error instanceof Stop && error.reason === "modelError" && /timed out/i.test(error.message);
}

function recordError(visit: Visit, made: Made, fault: Fault, error: unknown): void {
  const { task, call, tool, ms } = made;
  if (isRecord(error) && error.lc_error_code === "MISSING_CHECKPOINTER") {
    throw new UserError(
      `Tool "${tool.info.name}" called interrupt(). Give createDetourAgent a checkpointer.`,
    );
  }
  if (error instanceof Misuse) throw error;
  const raw = tool === THINK && isTimeout(error) ? unsummarised(call.args) : undefined;
  if (raw !== undefined) {
    visit.flagStep(
      task,
      "unsummarised",
      `"${task.step.id}" timed out, so its raw input stands in for the summary.`,
    );
    recordResult(visit, made, { value: raw });
    return;
  }
  if (error instanceof Stop) visit.stop(error);
  // The model client has done its own retries.
  const stopped = visit.signal.aborted ? CUT_SHORT : { ...fault, retryable: false };
  recordFault(visit, task, call, error instanceof Stop ? stopped : fault, ms);
}

function recordQuestion(visit: Visit, made: Made, error: unknown): void {
  if (!isGraphInterrupt(error)) throw error;
  const [first] = error.interrupts;

  visit.record({
    type: "question",
    ...idOf(made.task, made.call),
    value: jsonOrNull(first?.value),
    id: first?.id,
  });
}

export function recordOutcome(visit: Visit, made: Made, outcome: Outcome): void {
  switch (outcome.type) {
    case "result":
      recordResult(visit, made, outcome.result);
      break;
    case "bubble":
      recordQuestion(visit, made, outcome.error);
      break;
    case "fault":
      // After the caller's abort the call stays as started, which is how a resume knows that it is in doubt.
      if (!visit.config.signal?.aborted) recordError(visit, made, outcome.fault, outcome.error);
      if (made.call.state === "started" || made.call.state === "failed")
        visit.run.awaitLate(made.task, made.call);
      break;
  }
}
