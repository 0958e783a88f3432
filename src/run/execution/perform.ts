import type { Fault } from "../../core/fault.js";
import { isWrite } from "../../core/shapes.js";
import { callKey, type Tool } from "../../core/toolbox.js";
import type { Call, Task } from "../../memory/task.js";
import { repeatOf, reusableCall } from "../../planner/checks/repeats.js";
import { attempt } from "../../resilience/attempt.js";
import { neverSent } from "../../resilience/faults.js";
import { admit, observe, serviceOf, type Wait } from "../admission.js";
import { needsApproval } from "../approval.js";
import { toolStop } from "../budget.js";
import { idOf } from "../call-id.js";
import { settleDoubt } from "../recovery/doubt.js";
import { recordFault } from "../recovery/retry.js";
import { infoOf } from "../step-info.js";
import { traceHiddenFault } from "../trace.js";
import type { Visit } from "../visit.js";
import { mustWaitAgain } from "./open.js";
import { recordOutcome } from "./outcome.js";
import { configFor } from "./tool-config.js";

/** Why the call must fail without being sent. */
function objection(visit: Visit, task: Task, call: Call, key: string): Fault | undefined {
  if (call.unresolved) return neverSent("invalidInput", `${call.unresolved} is not in this element`);
  const repeat = call.attempts === 0 ? repeatOf(visit.ledger, task, key, call) : undefined;
  return repeat && neverSent(repeat.kind, `Not sent, because it ${repeat.reason}`);
}

function reuse(visit: Visit, task: Task, call: Call, { value = null, artifact, sequence = 0 }: Call): void {
  const { id, tool } = task.step;
  if (sequence < visit.ledger.history.lastWrite) {
    const message = `"${id}" got an earlier result of ${tool}, from before a write. If the tool only reads, declare that with withTraits and it is called again.`;
    visit.flagStep(task, "unknownEffect", message);
  }
  visit.record({ type: "result", ...idOf(task, call), value, artifact, ms: 0 });
}

/** Makes one attempt, and returns its fault if the service is to answer for it. */
async function send(
  visit: Visit,
  task: Task,
  call: Call,
  tool: Tool,
  key: string,
): Promise<Fault | undefined> {
  const id = idOf(task, call);
  visit.checkBudget((ledger, limits) => toolStop(ledger, limits, tool.info, call.attempts === 0));
  visit.record({
    type: "start",
    ...id,
    key,
    cost: tool.info.cost,
    at: task.effect === "read" ? undefined : visit.setup.env.now(),
  });
  // A read need not be saved first, but a worker that was frozen must not make one that its successor has made.
  const tenure = visit.run.journal?.tenure;
  if (task.effect !== "read" || tenure) {
    try {
      await (task.effect === "read" ? tenure?.confirm() : visit.secure());
      visit.signal.throwIfAborted();
    } catch (error) {
      visit.record({ type: "withdraw", ...id });
      throw error;
    }
  }
  const { env } = visit.setup;
  const startedAt = env.now();
  const info = infoOf(visit.run.id, task, call);
  const config = configFor(visit, task, call, info);
  const { args } = call;
  const outcome = await attempt(
    { tool, args, effect: task.effect, config, signal: visit.signal, key: info.idempotencyKey },
    visit.setup,
  );
  recordOutcome(visit, { task, call, tool, ms: env.now() - startedAt }, outcome);
  if (outcome.type !== "fault" || visit.signal.aborted) return undefined;
  // Not awaited: the breaker must hear of the fault before the call moves on.
  traceHiddenFault(visit, config, tool.info.name, outcome).catch(() => {});
  return outcome.fault;
}

async function sendIfAdmitted(
  visit: Visit,
  task: Task,
  call: Call,
  tool: Tool,
  key: string,
): Promise<Wait | undefined> {
  const service = serviceOf(tool, call.args);
  const hindrance = admit(visit, task, call, service, key);
  if (hindrance && "until" in hindrance) return hindrance;
  if (hindrance) {
    recordFault(visit, task, call, hindrance, 0);
    return undefined;
  }
  let fault: Fault | undefined;
  try {
    fault = await send(visit, task, call, tool, key);
  } finally {
    observe(visit, task, call, service, fault);
  }
  return undefined;
}

/** Sends a call that is ready, unless it is a repeat, has been made before, or must be approved first. */
async function advance(visit: Visit, task: Task, call: Call, tool: Tool): Promise<Wait | undefined> {
  const key = call.key ?? callKey(tool, call.args);
  const first = call.attempts === 0;
  const asks =
    first &&
    !call.approved &&
    (task.approval || tool.traits.approval) &&
    (await needsApproval(visit, task, call, tool));
  if (task.calls.get(call.element) !== call) return undefined;
  // Nothing is awaited between these checks and the start, so two calls cannot both pass them.
  const fault = objection(visit, task, call, key);
  const earlier = first ? reusableCall(visit.ledger, task, key) : undefined;
  if (fault) recordFault(visit, task, call, fault, 0);
  else if (earlier) reuse(visit, task, call, earlier);
  else if (asks) visit.record({ type: "review", ...idOf(task, call) });
  else if (first && isWrite(task.effect) && mustWaitAgain(visit.ledger, task))
    visit.record({ type: "unopen", task: task.number });
  else return sendIfAdmitted(visit, task, call, tool, key);
  return undefined;
}

/**
 * Takes a call one move further, and records how that went, unless it has to wait for its service.
 * Throws `Stop` if a limit forbids an attempt.
 */
export async function perform(visit: Visit, task: Task, call: Call): Promise<Wait | undefined> {
  const tool = visit.toolbox.get(task.step.tool);
  if (tool && call.state !== "settling") return advance(visit, task, call, tool);
  if (tool) await settleDoubt(visit, task, call, tool);
  else
    recordFault(
      visit,
      task,
      call,
      neverSent("notFound", `The agent no longer has a tool "${task.step.tool}"`),
      0,
    );
  return undefined;
}
