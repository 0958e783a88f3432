import type { Anomaly } from "../../core/report.js";
import { isInDoubt } from "../../memory/task.js";
import { doubtAnomaly } from "../report/anomalies.js";
import type { Run } from "../run.js";

const KIND = "earlierInDoubt";

/** What an unfinished run of the thread left in doubt. It wrote no report, so the next one must say it. */
export function leftInDoubt({ ledger, redactor }: Run): Anomaly[] {
  const undoing = [...ledger.undoing].filter(({ calls }) =>
    [...calls.values()].some(({ undo }) => undo === "started"),
  );
  const doubts = [
    ...ledger.tasks.filter(isInDoubt).map((task) => `Its step ${doubtAnomaly(task)?.message}`),
    ...undoing.map(({ step }) => `The undo of its step "${step.id}" (${step.tool}) may have taken effect.`),
  ];
  return [
    ...ledger.anomalies.filter(({ kind }) => kind === KIND),
    ...doubts.map((doubt) => ({
      kind: KIND,
      message: redactor.text(`An earlier run on this thread did not finish. ${doubt}`),
    })),
  ];
}
