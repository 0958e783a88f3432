import type { LangGraphRunnableConfig } from "@langchain/langgraph";
import { extended } from "../../core/json.js";
import type { StepInfo } from "../../core/traits.js";
import type { Call, Task } from "../../memory/task.js";
import { PLACE, type Place } from "../../planner/seam.js";
import { CALLERS_LIMIT, isolated } from "../pregel.js";
import { STEP_INFO } from "../step-info.js";
import { withStep } from "../trace.js";
import { PARENT, type Visit } from "../visit.js";

/** The config that a tool is invoked with for one attempt. */
export function configFor(visit: Visit, task: Task, call: Call, info: StepInfo): LangGraphRunnableConfig {
  const { idempotencyKey } = info;
  // Spaced so that a tool can run many subgraphs, and a retry starts them afresh.
  const serial = (Number.parseInt(idempotencyKey.slice(0, 8), 16) * 1000 + call.faults) * 1000 + 1;
  const element = task.step.forEach ? { detour_element: call.element } : {};
  const config = withStep(visit.config, task.step, { detour_attempt: info.attempt, ...element });
  const configurable = extended(config.configurable, {
    [STEP_INFO]: info,
    [PLACE]: { host: visit, goal: task.step.goal, step: task.step.id } satisfies Place,
    [PARENT]: undefined,
    ...isolated(config, call, serial),
  });
  return Object.assign(config, {
    configurable,
    recursionLimit: config.configurable?.[CALLERS_LIMIT] ?? 25,
    runId: undefined,
    runName: undefined,
    // What tools written for createAgent expect to find on their runtime.
    toolCallId: idempotencyKey,
    state: { messages: visit.thread },
  });
}
