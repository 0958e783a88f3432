import { asLiteral } from "../core/references.js";
import { endCall, revive } from "./apply-task.js";
import type { EntryOf } from "./entries.js";
import type { Ledger } from "./ledger.js";
import type { Call, Task } from "./task.js";

function count(ledger: Ledger, call: Call, attempts: 1 | -1): void {
  if (call.attempts === (attempts === 1 ? 0 : 1)) ledger.stepsStarted += attempts;
  call.attempts += attempts;
  call.cost += attempts * call.lastCost;
  ledger.usage.toolCalls += attempts;
  ledger.usage.cost += attempts * call.lastCost;
}

function applyResult(
  ledger: Ledger,
  task: Task,
  call: Call,
  { value, artifact, ms }: EntryOf<"result">,
): void {
  const before = call.state;
  if (before === "done") return;
  Object.assign(call, { state: "done", value, artifact, ms: call.ms + ms, sequence: ledger.ended++ });
  if (call.attempts > 0) ledger.history.finished(task, call);
  if (before === "failed") revive(ledger, task);
  else endCall(ledger, task);
}

function stateAfter({ retryAt, settleAt }: EntryOf<"fault">): Call["state"] {
  if (retryAt !== undefined) return "ready";
  return settleAt === undefined ? "failed" : "settling";
}

function applyFault(ledger: Ledger, task: Task, call: Call, entry: EntryOf<"fault">): void {
  const earlier = task.effect !== "read" && call.fault?.mayHaveApplied ? call.fault : undefined;
  call.fault = earlier
    ? { ...entry.fault, mayHaveApplied: true, cutOff: entry.fault.cutOff ?? earlier.cutOff }
    : entry.fault;
  ledger.history.faulted(task, call);
  call.faults += 1;
  call.ms += entry.ms;
  call.retryAt = entry.retryAt ?? entry.settleAt;
  call.state = stateAfter(entry);
  if (call.state !== "failed") return;
  task.lastFaultAt = entry.at;
  call.sequence = ledger.ended++;
  if (call.attempts > 0)
    ledger.history.failed(task, call, (earlierCall) => ledger.writesSince(task, earlierCall));
  if (call.fault.kind === "denied") ledger.goal(task.step.goal).denied = true;
  endCall(ledger, task);
}

type CallEntry = EntryOf<
  "start" | "withdraw" | "result" | "fault" | "question" | "answer" | "review" | "approve" | "notApplied"
>;

export function applyToCall(ledger: Ledger, entry: CallEntry): void {
  const task = ledger.task(entry.task);
  const call = ledger.call(entry);
  switch (entry.type) {
    case "start":
      ledger.history.started(task, call, entry.key);
      Object.assign(call, {
        state: "started",
        key: entry.key,
        lastCost: entry.cost,
        retryAt: undefined,
        sentAt: entry.at,
      });
      count(ledger, call, 1);
      break;
    case "withdraw":
      call.state = "ready";
      count(ledger, call, -1);
      break;
    case "question":
      Object.assign(call, { state: "asking", question: { value: entry.value, id: entry.id } });
      // The tool runs again from its start once it has the answer, and that run is the attempt.
      count(ledger, call, -1);
      break;
    case "answer":
      call.state = "ready";
      call.answers.push(entry.value);
      break;
    case "review":
      Object.assign(call, { state: "reviewing", reviewProblem: entry.problem });
      break;
    case "approve":
      // A detour builds on the step, and must not bring back what the person changed.
      if (entry.args && !task.step.forEach) task.step = { ...task.step, args: asLiteral(entry.args) };
      Object.assign(call, {
        state: "ready",
        approved: true,
        args: entry.args ?? call.args,
        reviewProblem: undefined,
      });
      break;
    case "notApplied":
      Object.assign(call, {
        state: "ready",
        fault: { ...call.fault, mayHaveApplied: false, cutOff: undefined },
      });
      break;
    case "result":
      applyResult(ledger, task, call, entry);
      break;
    case "fault":
      applyFault(ledger, task, call, entry);
      break;
  }
}
