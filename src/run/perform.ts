import type { LangGraphRunnableConfig } from "@langchain/langgraph";
import type { Fault } from "../core/fault.js";
import { callKey } from "../core/toolbox.js";
import { uuidOf } from "../memory/shelf.js";
import type { Call, Task } from "../memory/task.js";
import { repeatOf, reusableCall } from "../planner/checks/repeats.js";
import { PLACE, type Place } from "../planner/seam.js";
import { attempt } from "../resilience/attempt.js";
import { neverSent } from "../resilience/faults.js";
import { toolStop } from "./budget.js";
import { idOf, recordOutcome } from "./outcome.js";
import { CALLERS_LIMIT, isolated } from "./pregel.js";
import { recordFault } from "./retry.js";
import { STEP_INFO, type StepInfo } from "./step-info.js";
import { PARENT, type Visit } from "./visit.js";

function configFor(visit: Visit, task: Task, call: Call): LangGraphRunnableConfig {
  const idempotencyKey = uuidOf(`${visit.run.id}/${task.number}/${call.element}`);
  const info: StepInfo = { stepId: task.step.id, attempt: call.attempts, idempotencyKey };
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
  const repeat = task.origin && call.attempts === 0 ? repeatOf(visit.ledger, task, key, call) : undefined;
  return repeat && neverSent(repeat.kind, `Not sent, because it ${repeat.reason}`);
}

/** Makes one attempt of a call and records how it went. Throws `Stop` if a limit forbids the attempt. */
export async function perform(visit: Visit, task: Task, call: Call): Promise<void> {
  const id = idOf({ task, call });
  const tool = visit.toolbox.get(task.step.tool);
  if (!tool) {
    return recordFault(
      visit,
      task,
      call,
      neverSent("notFound", `The agent no longer has a tool "${task.step.tool}"`),
      0,
    );
  }
  const key = call.key ?? callKey(tool, call.args);
  const fault = objection(visit, task, call, key);
  if (fault) return recordFault(visit, task, call, fault, 0);
  const earlier = call.attempts === 0 ? reusableCall(visit.ledger, task, key) : undefined;
  if (earlier)
    return visit.record({
      type: "result",
      ...id,
      value: earlier.value ?? null,
      artifact: earlier.artifact,
      ms: 0,
    });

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
  const config = configFor(visit, task, call);
  const outcome = await attempt(
    { tool, args: call.args, effect: task.effect, config, signal: visit.signal },
    visit.setup,
  );
  recordOutcome(visit, { task, call, tool, ms: env.now() - startedAt }, outcome);
}
