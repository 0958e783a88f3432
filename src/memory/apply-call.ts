import type { Fault } from "../core/fault.js";
import { asLiteral } from "../core/references.js";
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
  task.inputs = ledger.inputsOf(task);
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

/** A late result takes back the failure of its call. What was skipped because of it stays skipped. */
function revive(ledger: Ledger, task: Task): void {
  const goal = ledger.goal(task.step.goal);
  goal.inDoubt = goal.tasks.some((one) => isWrite(one.effect) && isInDoubt(one));
  if (!task.failure || failedCalls(task).length > 0) return;
  task.failure.open = false;
  goal.holds.delete(task);
  task.status = "done";
  publish(ledger, task);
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
  else settleCall(ledger, task);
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
  call.state = entry.retryAt !== undefined ? "ready" : entry.settleAt !== undefined ? "settling" : "failed";
  if (call.state !== "failed") return;
  task.lastFaultAt = entry.at;
  call.sequence = ledger.ended++;
  if (call.attempts > 0)
    ledger.history.failed(task, call, (earlierCall) => ledger.writesSince(task, earlierCall));
  if (call.fault.kind === "denied") ledger.goal(task.step.goal).denied = true;
  settleCall(ledger, task);
}

function settleCall(ledger: Ledger, task: Task): void {
  task.unsettledCalls -= 1;
  closeIfSettled(ledger, task);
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
