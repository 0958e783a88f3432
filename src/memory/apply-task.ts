import type { Fault } from "../core/fault.js";
import type { EntryOf } from "./entries.js";
import { elementsOf, expand } from "./expand.js";
import type { Ledger } from "./ledger.js";
import { type Call, failedCalls, isWriteInDoubt, type Task } from "./task.js";

// A failure lists its goal's finished steps. Unbounded, the log would grow with the square of the steps.
const MOST_COMPLETED = 100;

/** Lets dependants run on whatever the task's calls have produced. */
export function publish(ledger: Ledger, task: Task): void {
  const elements = elementsOf(ledger, task);
  const [only] = elements;
  if (!task.result) ledger.finished.push(task);
  if (task.step.forEach) {
    const hasArtifacts = elements.some(({ artifact }) => artifact !== undefined);
    const artifact = hasArtifacts ? elements.map((part) => part.artifact ?? null) : undefined;
    task.result = { value: elements.map(({ value }) => value ?? null), artifact };
  } else task.result = { value: only?.value ?? null, artifact: only?.artifact };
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
    state: "open",
  };
  task.cause = task.failure;
  ledger.failures.set(task.failure.id, task.failure);
  goal.holds.add(task);
  goal.inDoubt ||= isWriteInDoubt(task);
}

function closeIfEnded(ledger: Ledger, task: Task): void {
  if (task.callsToEnd > 0) return;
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
    task.calls.set(element, {
      element,
      args,
      unresolved: unresolved?.text,
      state: "ready",
      answers: [],
      attempts: 0,
      faults: 0,
      cost: 0,
      lastCost: 0,
      ms: 0,
    });
  }
  for (const id of task.dependencies) {
    const input = ledger.current.get(id);
    task.onDefault ||= input?.onDefault === true;
    task.partial ||= input?.partial === true;
  }
  task.inputs = ledger.inputsOf(task);
  task.status = "running";
  task.callsToEnd = calls.length;
  closeIfEnded(ledger, task);
}

/** A late result takes back the failure of its call. What was skipped because of it stays skipped. */
export function revive(ledger: Ledger, task: Task): void {
  const goal = ledger.goal(task.step.goal);
  goal.inDoubt = goal.tasks.some(isWriteInDoubt);
  if (!task.failure || failedCalls(task).length > 0) return;
  if (task.failure.state === "open") task.failure.state = "closed";
  goal.holds.delete(task);
  task.status = "done";
  publish(ledger, task);
}

/** One of the task's calls has come to its result or its failure. */
export function endCall(ledger: Ledger, task: Task): void {
  task.callsToEnd -= 1;
  closeIfEnded(ledger, task);
}
