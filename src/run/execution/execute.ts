import { hasTrouble } from "../../memory/trouble.js";
import { runUndos } from "../recovery/undo.js";
import type { Visit } from "../visit.js";
import { mustWaitAgain } from "./open.js";
import { nextToAsk, pauseFor, takeAnswer } from "./pause.js";
import { drain } from "./scheduler.js";

/** Runs the plan as far as it goes. It pauses for a person only when no other work is left. */
export async function execute(visit: Visit, at: number): Promise<void> {
  const { ledger } = visit;
  if (!ledger.halted) await takeAnswer(visit, at);
  await runUndos(visit);
  do await drain(visit);
  while (visit.takeLate());
  for (const task of ledger.running) {
    if (mustWaitAgain(ledger, task)) visit.record({ type: "unopen", task: task.number });
  }
  visit.record({ type: "drained" });
  const waiting = ledger.halted ? [] : nextToAsk(ledger);
  if (waiting.length > 0 && !hasTrouble(ledger) && ledger.slips.length === 0)
    await pauseFor(visit, waiting, at);
}
