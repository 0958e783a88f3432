import type { Fault } from "../core/fault.js";
import { failureOf } from "../memory/failure-log.js";
import type { Call, Task } from "../memory/task.js";
import { retryDelay } from "../resilience/backoff.js";
import { mayRetry } from "../resilience/effects.js";
import type { Visit } from "./visit.js";

function askRetryOn(visit: Visit, task: Task, call: Call, fault: Fault): boolean | undefined {
  const { retry, env } = visit.setup;
  if (!retry.retryOn) return undefined;
  const completed = visit.ledger.goal(task.step.goal).finished.map(({ step }) => step.id);
  const id = `f${visit.ledger.failures.size + 1}`;
  try {
    return Boolean(
      retry.retryOn(
        failureOf({ id, task, call, fault, completed, at: env.now(), open: true, mended: false }),
      ),
    );
  } catch (error) {
    const message = `retry.retryOn threw, so "${task.step.id}" was not retried: ${String(error)}`;
    visit.flag({ kind: "callbackError", message, goal: task.step.goal, step: task.step.id });
    return false;
  }
}

/** Records a failed attempt, with the time of its retry if it gets one. */
export function recordFault(visit: Visit, task: Task, call: Call, fault: Fault, ms: number): void {
  const { retry, env } = visit.setup;
  const { id, goal, tool } = task.step;
  const open = call.state === "started" && !visit.ledger.halted;
  const delay = open ? retryDelay(retry, call.faults + 1, fault.retryAfterMs, env.random()) : undefined;
  const retries = delay !== undefined && mayRetry(task.effect, fault, askRetryOn(visit, task, call, fault));
  const needsMark = (one?: Fault): boolean =>
    !!one && (one.mayHaveApplied || one.kind === "badResult") && !one.stated;
  if (retries && task.marked && needsMark(fault) && !needsMark(call.fault)) {
    const message = `"${id}" was retried because the plan marked it as ${task.effect}. Declare the effect of "${tool}" with withTraits.`;
    visit.flag({ kind: "retriedOnMark", message, goal, step: id });
  }
  const at = env.now();
  visit.record({
    type: "fault",
    task: task.number,
    element: call.element,
    fault,
    ms,
    at,
    retryAt: retries ? at + delay : undefined,
  });
}
