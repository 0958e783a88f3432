import { addTo } from "../core/lists.js";
import { dependenciesOf } from "../core/references.js";
import { type Goal, isWrite } from "../core/shapes.js";
import { publish } from "./apply-call.js";
import { queueUndo } from "./apply-undo.js";
import type { EntryOf, Revision, TaskSpec } from "./entries.js";
import { elementsOf } from "./expand.js";
import type { Ledger } from "./ledger.js";
import { type FailureRecord, type GoalState, isUnfinished, isUnstarted, type Task } from "./task.js";

export function mergeGoal(ledger: Ledger, goal: Goal): void {
  const known = ledger.goals.get(goal.id);
  if (known) known.goal = goal;
  else {
    const lists = { tasks: [], agenda: [], finished: [], taken: [], holds: new Set<Task>() };
    const marks = { detours: 0, detourCost: 0, partial: false, inDoubt: false, abandoned: false };
    ledger.goals.set(goal.id, { goal, rank: ledger.goals.size, ...lists, ...marks });
  }
}

/** Closes a task's failure. Dependants of a `forEach` step then run on its finished elements. */
export function closeFailure(ledger: Ledger, task: Task): void {
  if (!task.failure?.open) return;
  task.failure.open = false;
  ledger.goal(task.step.goal).holds.delete(task);
  if (task.result || elementsOf(ledger, task).length === 0) return;
  task.partial = true;
  publish(ledger, task);
}

function addTask(ledger: Ledger, goal: GoalState, spec: TaskSpec): Task {
  const earlier = ledger.current.get(spec.step.id);
  if (earlier?.status === "dropped") earlier.status = "restated";
  const task: Task = {
    ...spec,
    number: ledger.tasks.length,
    position: 0,
    dependencies: dependenciesOf(spec.step),
    status: "pending",
    calls: new Map(),
    unsettledCalls: 0,
    onDefault: false,
    partial: false,
  };
  ledger.tasks.push(task);
  goal.tasks.push(task);
  ledger.current.set(spec.step.id, task);
  for (const id of task.dependencies) addTo(ledger.dependants, id, task);
  return task;
}

function retire(ledger: Ledger, goal: GoalState, task: Task, cause: FailureRecord | undefined): void {
  if (isUnstarted(task)) {
    task.inputs = ledger.inputsOf(task);
    task.status = "dropped";
    task.cause = cause;
    goal.holds.delete(task);
  } else if (task.failure) {
    task.failure.mended = true;
    closeFailure(ledger, task);
  }
}

export function unopen(task: Task): void {
  Object.assign(task, { status: "pending", calls: new Map(), inputs: undefined });
}

function applyDistrust(
  ledger: Ledger,
  { blamed = [], derived = [], tainted = [], unopen: waiting = [] }: Revision,
  cause?: FailureRecord,
): void {
  for (const number of waiting) unopen(ledger.task(number));
  for (const number of blamed) ledger.task(number).blamed = true;
  for (const number of tainted) Object.assign(ledger.task(number), { tainted: true, partial: true });
  const tasks = [...blamed, ...derived].map((number) => ledger.task(number));
  for (const task of tasks) Object.assign(task, { status: "distrusted", result: undefined, cause });
  for (const goal of new Set(tasks.map(({ step }) => ledger.goal(step.goal)))) {
    goal.finished = goal.finished.filter(({ result }) => result);
  }
}

/** `cause` is the failure that a detour answers. */
export function applyRevision(ledger: Ledger, revision: Revision, cause?: FailureRecord): void {
  ledger.drained &&= revision.agendas.length === 0;
  queueUndo(ledger, revision.undo ?? []);
  applyDistrust(ledger, revision, cause);
  for (const goal of revision.goals) mergeGoal(ledger, goal);
  for (const [id, steps] of revision.agendas) {
    const goal = ledger.goal(id);
    const kept = new Set(steps);
    for (const task of goal.agenda) {
      if (isUnfinished(task) && !kept.has(task.number)) retire(ledger, goal, task, cause);
    }
  }
  for (const [id, steps] of revision.agendas) {
    const goal = ledger.goal(id);
    goal.agenda = steps.map((step) =>
      typeof step === "number" ? ledger.task(step) : addTask(ledger, goal, step),
    );
    let previousWrite: Task | undefined;
    for (const [at, task] of goal.agenda.entries()) {
      if (isUnstarted(task)) task.position = goal.finished.length + at;
      if (!isWrite(task.effect)) continue;
      Object.assign(task, { previousWrite, nextWrite: undefined });
      if (previousWrite) previousWrite.nextWrite = task;
      previousWrite = task;
    }
  }
}

export function applyResults(ledger: Ledger, { results }: EntryOf<"results">): void {
  for (const [id, step] of results) {
    const goal = ledger.goal(id);
    goal.resultStep = step;
    ledger.resultOf.set(step, (ledger.resultOf.get(step) ?? new Set<GoalState>()).add(goal));
  }
}
