import { interrupt } from "@langchain/langgraph";
import { UserError } from "../core/errors.js";
import { toJson } from "../core/to-json.js";
import type { Ledger } from "../memory/ledger.js";
import type { Call, Task } from "../memory/task.js";
import { hasTrouble } from "../memory/trouble.js";
import { visitOf } from "./pregel.js";
import { drain } from "./scheduler.js";
import type { Visit } from "./visit.js";

function firstQuestion(ledger: Ledger): { task: Task; call: Call } | undefined {
  for (const task of ledger.tasks.filter(({ status }) => status === "running")) {
    const call = [...task.calls.values()].find(({ state }) => state === "asking");
    if (call) return { task, call };
  }
  return undefined;
}

/** Runs the plan as far as it goes. It pauses for a tool's question only when no other work is left. */
export async function execute(visit: Visit): Promise<void> {
  const { ledger } = visit;
  const name = visitOf(visit.config);
  // LangGraph hands a node all its earlier answers again, and the journal has those already.
  let stale = ledger.answersTaken.get(name) ?? 0;
  for (;;) {
    await drain(visit);
    const asking = ledger.halted ? undefined : firstQuestion(ledger);
    if (!asking || hasTrouble(ledger)) return;
    await visit.commit();
    const question = asking.call.question?.value;
    for (; stale > 0; stale -= 1) interrupt(question);
    const answer = toJson(interrupt(question));
    if ("problem" in answer) throw new UserError(`The resume value ${answer.problem}.`);
    visit.record({
      type: "answer",
      task: asking.task.number,
      element: asking.call.element,
      value: answer.value,
      visit: name,
    });
  }
}
