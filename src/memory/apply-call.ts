import type { Fault } from "../core/fault.js";
import { isWrite } from "../core/shapes.js";
import type { EntryOf } from "./entries.js";
import { elementsOf, expand } from "./expand.js";
import type { Ledger } from "./ledger.js";
import { type Call, failedCalls, isInDoubt, type Task } from "./task.js";

// A failure lists its goal's finished steps. Unbounded, the log would grow with the square of the steps.
const MOST_COMPLETED = 100;

/** Lets dependants run on whatever the task's calls have produced. */
export function publish(ledger: Ledger, task: Task): void {
  const elements = elementsOf(ledger, task);
  const [only] = elements;
  if (task.step.forEach) {
    const hasArtifacts = elements.some(({ artifact }) => artifact !== undefined);
    const artifact = hasArtifacts ? elements.map((part) => part.artifact ?? null) : undefined;
    task.result = { value: elements.map(({ value }) => value ?? null), artifact };
  } else task.result = { value: only?.value ?? null, artifact: only?.artifact };
  ledger.finished.push(task);
  if (task.status === "done") ledger.goal(task.step.goal).finished.push(task);
}

function fail(ledger: Ledger, task: Task, failed: [Call, ...Call[]], at: number): void {
  const goal = ledger.goal(task.step.goal);
  const call = failed.find(({ fault }) => fault?.mayHaveApplied) ?? failed[0];
  const own = call.fault as Fault;
  const numbers = failed.slice(0, 20).map(({ element }) => element);
  const which = `${failed.length} of ${task.calls.size} elements failed (at ${numbers.join(", ")}): `;
  task.status = "failed";
  task.failure = {
    id: `f${ledger.failures.size + 1}`,
    task,
    call,
    fault: task.step.forEach ? { ...own, message: which + own.message } : own,
    completed: goal.finished.slice(-MOST_COMPLETED).map(({ step }) => step.id),
    at,
    open: true,
    mended: false,
  };
  task.cause = task.failure;
  ledger.failures.set(task.failure.id, task.failure);
  goal.holds.add(task);
  goal.inDoubt ||= isWrite(task.effect) && isInDoubt(task);
}

function closeIfSettled(ledger: Ledger, task: Task): void {
  if (task.unsettledCalls > 0) return;
  const [first, ...others] = failedCalls(task);
  if (first) fail(ledger, task, [first, ...others], task.lastFaultAt ?? 0);
  else {
    task.status = "done";
    publish(ledger, task);
  }
}

export function applyOpen(ledger: Ledger, entry: EntryOf<"open">): void {
  const task = ledger.task(entry.task);
  const calls = expand(ledger, task);
  if (!Array.isArray(calls)) throw new Error(`The run's journal opens "${task.step.id}" before its inputs`);
  for (const { element, args, unresolved } of calls) {
    const counts = { attempts: 0, faults: 0, cost: 0, lastCost: 0, ms: 0 };
    task.calls.set(element, {
      element,
      args,
      unresolved: unresolved?.text,
      state: "ready",
      answers: [],
      ...counts,
    });
  }
  for (const id of task.dependencies) {
    const input = ledger.current.get(id);
    task.onDefault ||= input?.onDefault === true;
    task.partial ||= input?.partial === true;
  }
  task.status = "running";
  task.unsettledCalls = calls.length;
  closeIfSettled(ledger, task);
}

function count(ledger: Ledger, call: Call, attempts: 1 | -1): void {
  if (call.attempts === (attempts === 1 ? 0 : 1)) ledger.stepsStarted += attempts;
  call.attempts += attempts;
  call.cost += attempts * call.lastCost;
  ledger.usage.toolCalls += attempts;
  ledger.usage.cost += attempts * call.lastCost;
}

type CallEntry = EntryOf<"start" | "withdraw" | "result" | "fault" | "question" | "answer">;

export function applyToCall(ledger: Ledger, entry: CallEntry): void {
  const task = ledger.task(entry.task);
  const call = ledger.call(entry);
  switch (entry.type) {
    case "start":
      ledger.history.started(task, call, entry.key);
      Object.assign(call, { state: "started", key: entry.key, lastCost: entry.cost, retryAt: undefined });
      count(ledger, call, 1);
      return;
    case "withdraw":
      call.state = "ready";
      count(ledger, call, -1);
      return;
    case "question":
      Object.assign(call, { state: "asking", question: { value: entry.value, id: entry.id } });
      // The tool runs again from its start once it has the answer, and that run is the attempt.
      count(ledger, call, -1);
      return;
    case "answer":
      call.state = "ready";
      call.answers.push(entry.value);
      ledger.answersTaken.set(entry.visit, (ledger.answersTaken.get(entry.visit) ?? 0) + 1);
      return;
    case "result":
      Object.assign(call, {
        state: "done",
        value: entry.value,
        artifact: entry.artifact,
        ms: call.ms + entry.ms,
      });
      if (call.attempts > 0) ledger.history.finished(task);
      break;
    case "fault": {
      const earlierDoubt = task.effect !== "read" && call.fault?.mayHaveApplied === true;
      call.fault = { ...entry.fault, mayHaveApplied: entry.fault.mayHaveApplied || earlierDoubt };
      call.faults += 1;
      call.ms += entry.ms;
      call.retryAt = entry.retryAt;
      call.state = entry.retryAt === undefined ? "failed" : "ready";
      if (call.state === "ready") return;
      task.lastFaultAt = entry.at;
      if (call.attempts > 0) ledger.history.failed(task, call.fault);
      break;
    }
  }
  task.unsettledCalls -= 1;
  closeIfSettled(ledger, task);
}
