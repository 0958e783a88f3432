import type { LangGraphRunnableConfig } from "@langchain/langgraph";
import type { Fault } from "../core/fault.js";
import { callKey, type Tool } from "../core/toolbox.js";
import type { StepInfo } from "../core/traits.js";
import type { Call, Task } from "../memory/task.js";
import { repeatOf, reusableCall } from "../planner/checks/repeats.js";
import { PLACE, type Place } from "../planner/seam.js";
import { attempt } from "../resilience/attempt.js";
import { neverSent } from "../resilience/faults.js";
import { needsApproval } from "./approval.js";
import { toolStop } from "./budget.js";
import { idOf } from "./call-id.js";
import { settleDoubt } from "./doubt.js";
import { recordOutcome } from "./outcome.js";
import { CALLERS_LIMIT, isolated } from "./pregel.js";
import { recordFault } from "./retry.js";
import { infoOf, STEP_INFO } from "./step-info.js";
import { PARENT, type Visit } from "./visit.js";

function configFor(visit: Visit, task: Task, call: Call, info: StepInfo): LangGraphRunnableConfig {
  const { idempotencyKey } = info;
  // Spaced so that a tool can run many subgraphs, and a retry starts them afresh.
  const serial = (Number.parseInt(idempotencyKey.slice(0, 8), 16) * 1000 + call.faults) * 1000 + 1;
  const { runId: _runId, runName: _runName, ...config } = visit.config;
  const configurable = {
    ...config.configurable,
    ...isolated(config, call, serial),
    [STEP_INFO]: info,
    [PLACE]: { host: visit, goal: task.step.goal, step: task.step.id } satisfies Place,
    [PARENT]: undefined,
  };
  const recursionLimit: number = config.configurable?.[CALLERS_LIMIT] ?? 25;
  // What tools written for createAgent expect to find on their runtime.
  const runtime = { toolCallId: idempotencyKey, state: { messages: visit.thread } };
  return Object.assign(config, { configurable, recursionLimit }, runtime);
}

/** Why the call must fail without being sent. */
function objection(visit: Visit, task: Task, call: Call, key: string): Fault | undefined {
  if (call.unresolved) return neverSent("invalidInput", `${call.unresolved} is not in this element`);
  const repeat = call.attempts === 0 ? repeatOf(visit.ledger, task, key, call) : undefined;
  return repeat && neverSent(repeat.kind, `Not sent, because it ${repeat.reason}`);
}

async function send(visit: Visit, task: Task, call: Call, tool: Tool, key: string): Promise<void> {
  const id = idOf(task, call);
  visit.checkBudget((ledger, limits) => toolStop(ledger, limits, tool.info, call.attempts === 0));
  visit.record({ type: "start", ...id, key, cost: tool.info.cost });
  if (task.effect !== "read") {
    try {
      await visit.secure();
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
}

/** Takes a call one move further, and records how that went. Throws `Stop` if a limit forbids an attempt. */
export async function perform(visit: Visit, task: Task, call: Call): Promise<void> {
  const tool = visit.toolbox.get(task.step.tool);
  if (!tool)
    return recordFault(
      visit,
      task,
      call,
      neverSent("notFound", `The agent no longer has a tool "${task.step.tool}"`),
      0,
    );
  if (call.state === "settling") return settleDoubt(visit, task, call, tool);

  const key = call.key ?? callKey(tool, call.args);
  const first = call.attempts === 0;
  const asks =
    first &&
    !call.approved &&
    (task.approval || tool.traits.approval) &&
    (await needsApproval(visit, task, call, tool));
  // Nothing is awaited between this check and the start, so two calls cannot both pass it.
  const fault = objection(visit, task, call, key);
  if (fault) return recordFault(visit, task, call, fault, 0);
  const earlier = first ? reusableCall(visit.ledger, task, key) : undefined;
  if (earlier)
    return visit.record({
      type: "result",
      ...idOf(task, call),
      value: earlier.value ?? null,
      artifact: earlier.artifact,
      ms: 0,
    });
  return asks ? visit.record({ type: "review", ...idOf(task, call) }) : send(visit, task, call, tool, key);
}
