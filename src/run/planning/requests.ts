import { extended, frozen } from "../../core/json.js";
import type { Failure } from "../../core/shapes.js";
import type { ToolInfo } from "../../core/toolbox.js";
import { failureOf } from "../../memory/failure-log.js";
import type { Task } from "../../memory/task.js";
import { argsOf } from "../../memory/task.js";
import { type DetourRequest, type FinishedStep, HOST, type PlanRequest } from "../../planner/seam.js";
import { serviceOf } from "../admission.js";
import type { Visit } from "../visit.js";

export type CommonRequest = Omit<
  Pick<PlanRequest, keyof PlanRequest & keyof DetourRequest>,
  "remaining" | "rejected"
>;

type Purpose = "plan" | "detour";

function finishedStep(task: Task): FinishedStep {
  return extended(task.step, { args: frozen(argsOf(task)), result: frozen(task.result?.value) });
}

function toolsOf({ toolbox, ledger, setup, run }: Visit, purpose: Purpose): ToolInfo[] {
  const now = setup.env.now();
  return [...toolbox.values()].map((tool) => {
    const seen = tool.info.output ? undefined : run.shapes?.get(tool.info.name);
    const info = seen ? { ...tool.info, output: seen } : tool.info;
    const refuted = ledger.history.refuted.get(info.name);
    if (refuted)
      return { ...info, unavailable: `Its ${refuted.fault.kind === "quota" ? "quota" : "key"} failed.` };
    if (!setup.health.isDown(serviceOf(tool), now)) return info;
    return { ...info, down: true, ...(purpose === "detour" && { unavailable: "Its service is down." }) };
  });
}

/** The part of a request that is the same for every goal of one visit. `log` is the state's failure log. */
export function commonRequest(visit: Visit, log: readonly Failure[], purpose: Purpose): CommonRequest {
  const { ledger } = visit;
  const logged = new Map(log.map((failure) => [failure.id, failure]));
  const failures = [...ledger.failures.values()].map((record) => ({
    ...(logged.get(record.id) ?? failureOf(record)),
    args: frozen(record.call.args),
  }));
  const request = {
    objective: ledger.input.objective,
    facts: frozen(ledger.input.facts),
    failures,
    completed: ledger.finished.filter(({ result }) => result).map(finishedStep),
    detours: ledger.detours,
    tools: toolsOf(visit, purpose),
    signal: visit.signal,
    [HOST]: visit,
  };
  return request;
}
