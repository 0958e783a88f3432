import type { LangGraphRunnableConfig } from "@langchain/langgraph";
import { Redactor } from "../core/redact.js";
import type { Anomaly } from "../core/report.js";
import { replay } from "../memory/apply.js";
import { isInDoubt } from "../memory/task.js";
import { journalOf } from "./pregel.js";
import { doubtAnomaly } from "./report/anomalies.js";

const KIND = "earlierInDoubt";

/** What an unfinished run of the thread left in doubt. It wrote no report, so the next one must say it. */
export async function leftInDoubt(runId: string, config: LangGraphRunnableConfig): Promise<Anomaly[]> {
  const ledger = replay((await journalOf(config, runId)?.read()) ?? []);
  const doubtful = ledger.tasks.filter(isInDoubt);
  const redactor = new Redactor();
  redactor.learn([
    ledger.input.facts,
    doubtful.flatMap(({ calls }) => [...calls.values()].map(({ args }) => args)),
  ]);
  return [
    ...ledger.anomalies.filter(({ kind }) => kind === KIND),
    ...doubtful.map((task) => ({
      kind: KIND,
      message: redactor.text(
        `An earlier run on this thread did not finish. Its step ${doubtAnomaly(task)?.message}`,
      ),
    })),
  ];
}
