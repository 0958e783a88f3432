import type { Fault } from "../../core/fault.js";
import { isWrite } from "../../core/shapes.js";
import { failureOf } from "../../memory/failure-log.js";
import type { Call, Task } from "../../memory/task.js";
import { retryDelay } from "../../resilience/backoff.js";
import { mayRetry } from "../../resilience/effects.js";
import { runningCall } from "../../resilience/late.js";
import { idOf } from "../call-id.js";
import { infoOf } from "../step-info.js";
import type { Visit } from "../visit.js";

function askRetryOn(visit: Visit, task: Task, call: Call, fault: Fault): boolean | undefined {
  const { retry, env } = visit.setup;
  if (!retry.retryOn) return undefined;
  const completed = visit.ledger.goal(task.step.goal).finished.map(({ step }) => step.id);
  const id = `f${visit.ledger.failures.size + 1}`;
  try {
    return Boolean(
      retry.retryOn(failureOf({ id, task, call, fault, completed, at: env.now(), state: "open" })),
    );
  } catch (error) {
    const message = `retry.retryOn threw, so "${task.step.id}" was not retried: ${String(error)}`;
    visit.flagStep(task, "callbackError", message);
    return false;
  }
}

/** How long to wait before the call is sent again after its failed attempt number `failed`; nothing if it is not. */
export function retryDelayOf(
  visit: Visit,
  task: Task,
  call: Call,
  fault: Fault,
  failed: number,
): number | undefined {
  const { retry, env } = visit.setup;
  const delay = retryDelay(retry, failed, fault.retryAfterMs, env.random());
  return delay !== undefined && mayRetry(task.effect, fault, askRetryOn(visit, task, call, fault))
    ? delay
    : undefined;
}

export function canAskPerson({ toolbox }: Visit, task: Task): boolean {
  return task.approval === true || Boolean(toolbox.get(task.step.tool)?.traits.approval);
}

/** How long to wait before a write in doubt is settled; nothing if there is no way to settle it. */
function settleDelayOf(visit: Visit, task: Task, call: Call, fault: Fault): number | undefined {
  const { retry, env } = visit.setup;
  const traits = visit.toolbox.get(task.step.tool)?.traits;
  if (!traits || !isWrite(task.effect) || !(fault.mayHaveApplied || call.fault?.mayHaveApplied))
    return undefined;
  // A request that is still on its way gets the length of a backoff to land before `confirm` looks for it.
  if (traits.confirm)
    return retryDelay({ ...retry, retries: Infinity }, call.faults + 1, undefined, env.random());
  return canAskPerson(visit, task) || runningCall(infoOf(visit.run.id, task, call).idempotencyKey)
    ? 0
    : undefined;
}

function flagMark(visit: Visit, task: Task, call: Call, fault: Fault): void {
  const { id, tool } = task.step;
  const needsMark = (one?: Fault): boolean =>
    !!one && (one.mayHaveApplied || one.kind === "badResult") && !one.stated;
  if (!task.marked || !needsMark(fault) || needsMark(call.fault)) return;
  const message = `"${id}" was retried because the plan marked it as ${task.effect}. Declare the effect of "${tool}" with withTraits.`;
  visit.flagStep(task, "retriedOnMark", message);
}

/** What follows a fault. Only a call that has just been attempted gets a retry. */
type Sequel = { type: "retry" | "settleDoubt"; inMs: number } | { type: "fail" };

function sequelOf(visit: Visit, task: Task, call: Call, fault: Fault): Sequel {
  if (call.state === "started" && !visit.ledger.halted) {
    const inMs = retryDelayOf(visit, task, call, fault, call.faults + 1);
    if (inMs !== undefined) return { type: "retry", inMs };
  }
  if ((call.state === "started" || call.state === "ready") && !visit.signal.aborted) {
    const inMs = settleDelayOf(visit, task, call, fault);
    if (inMs !== undefined) return { type: "settleDoubt", inMs };
  }
  return { type: "fail" };
}

/** Records a fault of a call, with what is to follow it. `ms` is the length of the attempt, if there was one. */
export function recordFault(visit: Visit, task: Task, call: Call, fault: Fault, ms: number): void {
  const sequel = sequelOf(visit, task, call, fault);
  if (sequel.type === "retry") flagMark(visit, task, call, fault);
  const at = visit.setup.env.now();
  visit.record({
    type: "fault",
    ...idOf(task, call),
    fault,
    ms,
    at,
    ...(sequel.type === "retry" && { retryAt: at + sequel.inMs }),
    ...(sequel.type === "settleDoubt" && { settleAt: at + sequel.inMs }),
  });
}
