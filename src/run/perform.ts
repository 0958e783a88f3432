import type { LangGraphRunnableConfig } from "@langchain/langgraph";
import { Stop } from "../core/errors.js";
import type { Fault } from "../core/fault.js";
import { callKey, type Tool } from "../core/toolbox.js";
import { uuidOf } from "../memory/shelf.js";
import type { Call, Task } from "../memory/task.js";
import { repeatOf, reusableCall } from "../planner/checks/repeats.js";
import { exceeds } from "../planner/cost-gate.js";
import { THINK, THINK_HOST } from "../planner/model/think.js";
import { attempt } from "../resilience/attempt.js";
import { neverSent } from "../resilience/faults.js";
import { idOf, recordOutcome } from "./outcome.js";
import { CALLERS_LIMIT, isolated } from "./pregel.js";
import { recordFault } from "./retry.js";
import { STEP_INFO, type StepInfo } from "./step-info.js";
import type { Visit } from "./visit.js";

/** Throws the `Stop` if one more attempt would pass a limit. */
function checkLimits({ ledger, setup: { limits } }: Visit, tool: Tool, call: Call): void {
  if (call.attempts === 0 && ledger.stepsStarted >= limits.maxSteps) {
    throw new Stop("maxSteps", `The run reached limits.maxSteps (${limits.maxSteps}).`);
  }
  if (exceeds(ledger.usage.cost + tool.info.cost, limits.maxCost)) {
    const next = `${tool.info.name} costs ${tool.info.cost}`;
    throw new Stop(
      "maxCost",
      `The run has spent ${ledger.usage.cost} of limits.maxCost (${limits.maxCost}), and ${next}.`,
    );
  }
}

function configFor(visit: Visit, task: Task, call: Call, tool: Tool): LangGraphRunnableConfig {
  const idempotencyKey = uuidOf(`${visit.run.id}/${task.number}/${call.element}`);
  const info: StepInfo = { stepId: task.step.id, attempt: call.attempts, idempotencyKey };
  // Spaced so that a tool can run many subgraphs, and a retry starts them afresh.
  const serial = (Number.parseInt(idempotencyKey.slice(0, 8), 16) * 1000 + call.faults) * 1000 + 1;
  const { runId: _runId, runName: _runName, ...config } = visit.config;
  const configurable = {
    ...config.configurable,
    ...isolated(config, call, serial),
    [STEP_INFO]: info,
    [THINK_HOST]: tool === THINK ? { host: visit, goal: task.step.goal, step: task.step.id } : undefined,
  };
  const recursionLimit: number = config.configurable?.[CALLERS_LIMIT] ?? 25;
  return Object.assign(config, { configurable, recursionLimit, toolCallId: idempotencyKey });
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

  visit.checkSignal();
  checkLimits(visit, tool, call);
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
  const config = configFor(visit, task, call, tool);
  const outcome = await attempt(
    { tool, args: call.args, effect: task.effect, config, signal: visit.signal },
    visit.setup,
  );
  recordOutcome(visit, { task, call, tool, ms: env.now() - startedAt }, outcome);
}
