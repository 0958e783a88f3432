import { addTo } from "../core/lists.js";
import { dependenciesOf } from "../core/references.js";
import { type Goal, isWrite } from "../core/shapes.js";
import { publish } from "./apply-task.js";
import { queueUndo } from "./apply-undo.js";
import type { EntryOf, Revision, TaskSpec } from "./entries.js";
import { elementsOf } from "./expand.js";
import type { Ledger } from "./ledger.js";
import { type FailureRecord, type GoalState, isUnfinished, isUnstarted, type Task } from "./task.js";

function newGoal(goal: Goal, rank: number): GoalState {
  return {
    goal,
    rank,
    tasks: [],
    agenda: [],
    finished: [],
    holds: new Set(),
    taken: [],
    detours: 0,
    detourCost: 0,
    partial: false,
    inDoubt: false,
    abandoned: false,
    denied: false,
    undoFailed: false,
    rolledBack: false,
  };
}

export function mergeGoal(ledger: Ledger, goal: Goal): void {
  const known = ledger.goals.get(goal.id);
  if (known) known.goal = goal;
  else ledger.goals.set(goal.id, newGoal(goal, ledger.goals.size));
}

/** Closes a task's failure. Dependants of a `forEach` step then run on its finished elements. */
export function closeFailure(ledger: Ledger, task: Task, state: "mended" | "closed"): void {
  if (task.failure?.state !== "open") return;
  task.failure.state = state;
  ledger.goal(task.step.goal).holds.delete(task);
  if (task.result || elementsOf(ledger, task).length === 0) return;
  task.partial = true;
  publish(ledger, task);
}

function addTask(ledger: Ledger, goal: GoalState, spec: TaskSpec): Task {
  const earlier = ledger.current.get(spec.step.id);
  if (earlier?.status === "dropped") earlier.status = "restated";
  const task: Task = {
    number: ledger.tasks.length,
    position: 0,
    dependencies: dependenciesOf(spec.step),
    status: "pending",
    calls: new Map(),
    callsToEnd: 0,
    onDefault: false,
    partial: false,
    ...spec,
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
  } else closeFailure(ledger, task, "mended");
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

/** Numbers the goal's unstarted steps, and chains its writes in the order listed. */
function orderAgenda(goal: GoalState): void {
  let previousWrite: Task | undefined;
  for (const [at, task] of goal.agenda.entries()) {
    if (isUnstarted(task)) task.position = goal.finished.length + at;
    if (!isWrite(task.effect)) continue;
    Object.assign(task, { previousWrite, nextWrite: undefined });
    if (previousWrite) previousWrite.nextWrite = task;
    previousWrite = task;
  }
}

/** `cause` is the failure that a detour answers. */
function applyRevision(ledger: Ledger, revision: Revision, cause?: FailureRecord): void {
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
    orderAgenda(goal);
  }
}

export function applyResults(ledger: Ledger, { results }: EntryOf<"results">): void {
  for (const [id, step] of results) {
    const goal = ledger.goal(id);
    goal.resultStep = step;
    ledger.resultOf.set(step, (ledger.resultOf.get(step) ?? new Set<GoalState>()).add(goal));
  }
}

export function applyPlan(ledger: Ledger, entry: EntryOf<"plan">): void {
  applyRevision(ledger, entry.revision);
  ledger.planning = entry.revision.more ? "open" : "closed";
  ledger.planned = true;
  ledger.objected = false;
  ledger.answer = entry.answer;
  for (const [goal, loss] of entry.losses ?? []) {
    ledger.goal(goal).partial = true;
    ledger.anomalies.push({ kind: "gaveUp", message: `A later plan gives something up: ${loss}`, goal });
  }
}

export function applyDetour(ledger: Ledger, { detour, revision, cost, partial }: EntryOf<"detour">): void {
  const goal = ledger.goal(detour.goal);
  const firstNew = ledger.tasks.length;
  const failure = ledger.failures.get(detour.failure);
  const before = goal.agenda.filter(isUnfinished);
  applyRevision(ledger, revision, failure);
  const special = Boolean(revision.undo ?? revision.blamed ?? revision.more);
  const taken = failure ? [{ planner: detour.planner, failure, before, after: goal.agenda, special }] : [];
  ledger.taken.push(...taken);
  goal.taken.push(...taken);
  for (const task of ledger.tasks.slice(firstNew)) {
    // Other goals that read these steps get less than they planned on, too.
    task.partial ||= partial && task.step.goal === detour.goal;
    if (task.added) task.detour = ledger.detours.length;
  }
  goal.detours += 1;
  goal.detourCost += cost;
  goal.partial ||= partial;
  ledger.detours.push(detour);
  if (revision.more) ledger.planning = "open";
}
