import type { Fault } from "../../core/fault.js";
import { isRecord } from "../../core/json.js";
import { jsonOrNull } from "../../core/to-json.js";
import { type Tool, withDefaults } from "../../core/toolbox.js";
import type { Call, Task } from "../../memory/task.js";
import { diagnose } from "../../resilience/classify.js";
import { DeadlineError, sleep, withDeadline } from "../../resilience/deadline.js";
import type { Result } from "../../resilience/inspect.js";
import { forgetCall, runningCall } from "../../resilience/late.js";
import { idOf } from "../call-id.js";
import { callbackInfo, infoOf } from "../step-info.js";
import { tracedTrait } from "../trace.js";
import type { Visit } from "../visit.js";
import { canAskPerson, recordFault, retryDelayOf } from "./retry.js";

const LONGEST_GRACE_MS = 3000;

/** Gives a call that is still running as long again to end, up to a few seconds. */
async function lateResult(visit: Visit, key: string, deadline: number): Promise<Result | undefined> {
  const late = runningCall(key);
  try {
    return (
      late &&
      (await withDeadline(() => late, Math.min(deadline, LONGEST_GRACE_MS), visit.signal, visit.setup.env))
    );
  } catch (error) {
    if (error instanceof DeadlineError) return undefined;
    throw error;
  }
}

/** The result if the effect happened, false if it did not, and nothing if `confirm` cannot tell. */
async function confirmed(
  visit: Visit,
  task: Task,
  call: Call,
  tool: Tool,
  deadline: number,
): Promise<Result | false | undefined> {
  const { confirm } = tool.traits;
  const { env, limits } = visit.setup;
  if (!confirm) return undefined;
  try {
    const ask = (signal: AbortSignal): unknown =>
      confirm(structuredClone(withDefaults(tool, call.args)), callbackInfo(visit, task, call, signal));
    const verdict = await tracedTrait(visit, "confirm", task, call, () =>
      withDeadline(ask, deadline, visit.signal, env),
    );
    if (!isRecord(verdict) || typeof verdict.applied !== "boolean") return undefined;
    return verdict.applied && { value: jsonOrNull(verdict.result, limits.maxResultBytes) };
  } catch (error) {
    visit.signal.throwIfAborted();
    const message = `confirm of "${tool.info.name}" failed: ${diagnose(error, env.now()).message}`;
    visit.flagStep(task, "callbackError", message);
    return undefined;
  }
}

/** Settles a write that may have happened: by its own late result, by `confirm`, by a person, or not at all. */
export async function settleDoubt(visit: Visit, task: Task, call: Call, tool: Tool): Promise<void> {
  const id = idOf(task, call);
  const fault = call.fault as Fault;
  const { idempotencyKey } = infoOf(visit.run.id, task, call);
  const deadline = tool.traits.timeoutMs ?? visit.setup.limits.toolTimeoutMs;
  const { env } = visit.setup;
  let outcome =
    (await lateResult(visit, idempotencyKey, deadline)) ??
    (await confirmed(visit, task, call, tool, deadline));
  // A quick resume can overtake the request that the crash or the abort left on its way.
  const young = (call.sentAt ?? 0) + Math.min(deadline, LONGEST_GRACE_MS) - env.now();
  if (outcome === false && fault.orphaned && young > 0) {
    await sleep(Math.min(young, LONGEST_GRACE_MS), visit.signal, env);
    outcome = await confirmed(visit, task, call, tool, deadline);
  }
  if (outcome) {
    forgetCall(idempotencyKey);
    visit.record({ type: "result", ...id, value: outcome.value, artifact: outcome.artifact, ms: 0 });
  } else if (outcome === false && !fault.cutOff && !runningCall(idempotencyKey)) {
    const cleared = { ...fault, mayHaveApplied: false };
    const retries =
      !visit.ledger.halted && retryDelayOf(visit, task, call, cleared, call.faults) !== undefined;
    visit.record({ type: "notApplied", ...id });
    if (!retries) recordFault(visit, task, call, cleared, 0);
  } else {
    if (!visit.ledger.halted && canAskPerson(visit, task)) visit.record({ type: "review", ...id });
    else recordFault(visit, task, call, fault, 0);
    visit.run.awaitLate(task, call);
  }
}
