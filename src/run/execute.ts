import { hasTrouble } from "../memory/trouble.js";
import { ask, nextToAsk, takeAnswer } from "./pause.js";
import { drain } from "./scheduler.js";
import { runUndos } from "./undo.js";
import type { Visit } from "./visit.js";

/** A step that waits for approval has not started, so its goal's failure holds it and a detour may replace it. */
function withdrawReviews(visit: Visit): void {
  const { ledger } = visit;
  for (const task of ledger.tasks.filter(({ status }) => status === "running")) {
    const untouched = [...task.calls.values()].every(
      ({ state, attempts }) => state === "reviewing" && attempts === 0,
    );
    if (untouched && ledger.goal(task.step.goal).holds.size > 0)
      visit.record({ type: "unopen", task: task.number });
  }
}

/** Runs the plan as far as it goes. It pauses for a person only when no other work is left. */
export async function execute(visit: Visit, at: number): Promise<void> {
  const { ledger } = visit;
  if (!ledger.halted) await takeAnswer(visit, at);
  await runUndos(visit);
  do await drain(visit);
  while (visit.takeLate());
  withdrawReviews(visit);
  visit.record({ type: "drained" });
  const waiting = ledger.halted ? [] : nextToAsk(ledger);
  if (waiting.length > 0 && !hasTrouble(ledger) && ledger.slips.length === 0) await ask(visit, waiting, at);
}
