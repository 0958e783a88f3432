import type { LangGraphRunnableConfig } from "@langchain/langgraph";
import type { Anomaly } from "../../core/report.js";
import type { ModelHost } from "../../planner/model/client.js";
import type { Host } from "../../planner/seam.js";
import { diagnoseWith } from "../../resilience/faults.js";
import { modelStop } from "../budget.js";
import type { Visit } from "../visit.js";

/** What the visit lends to the model client. */
export function modelHostOf(visit: Visit): ModelHost {
  const { env, retry, classify } = visit.setup;
  return {
    config: visit.config,
    signal: visit.signal,
    env,
    retry,
    diagnose: (error) => diagnoseWith(classify, error, env.now()),
    beforeCall: () => visit.checkBudget(modelStop),
    onCall: ({ inputTokens, outputTokens }, { name, ms }) =>
      visit.record({ type: "modelCall", inputTokens, outputTokens, name, ms, at: env.now() }),
    dropped: visit.ledger.droppedModels,
    drop: (label, why) => {
      visit.record({ type: "dropModel", label });
      visit.flag({
        kind: "modelFallback",
        message: `The model ${label} failed, so the next one took over: ${why}`,
      });
    },
  };
}

/** The visit as planners see it, with its model calls under another config. */
export function hostUnder(visit: Visit, config: LangGraphRunnableConfig): Host {
  const { ledger, toolbox, redactor, memory, model, systemPrompt, thread } = visit;
  const modelHost = { ...visit.modelHost, config };
  const flag = (anomaly: Anomaly): void => visit.flag(anomaly);
  return { ledger, toolbox, redactor, config, memory, model, modelHost, systemPrompt, thread, flag };
}
