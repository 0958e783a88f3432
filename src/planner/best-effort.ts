import type { Json } from "../core/json.js";
import { type FailureRecord, type GoalState, isUnstarted, type Task } from "../memory/task.js";
import { downstreamOf, ownFailures, troubleOf } from "../memory/trouble.js";
import { hasFinishedElements } from "./checks/cover.js";
import { stepDefault } from "./defaults.js";
import type { Knowledge } from "./seam.js";

/**
 * What best effort will do for the goals that have no detour. The detour planner fills it in goal by goal,
 * to see which other goals lose an input; the best-effort node then builds it again and carries it out.
 */
export class BestEffort {
  readonly defaults = new Map<Task, Json>();
  /** Tasks that will never have a result, each with the failure behind that. */
  readonly doomed = new Map<Task, FailureRecord | undefined>();

  constructor(private readonly known: Knowledge) {}

  /** Gives up on a goal's failed steps. Returns the goals that now lack an input and may still detour. */
  giveUp(goal: GoalState): GoalState[] {
    const { ledger } = this.known;
    const queue = new Map<Task, FailureRecord | undefined>();
    const neededElsewhere = (task: Task): boolean =>
      downstreamOf(ledger, [task]).some(({ step }) => !ledger.goal(step.goal).abandoned);

    for (const task of troubleOf(ledger, goal, this.doomed)?.lost ?? []) {
      if (task.failure?.state !== "open" || task.step.goal !== goal.goal.id)
        queue.set(task, task.cause ?? this.doomed.get(task));
    }
    for (const task of ownFailures(goal).filter((one) => ledger.current.get(one.step.id) === one)) {
      const fallback = stepDefault(this.known, task);
      const wanted = !goal.abandoned || neededElsewhere(task);
      if (fallback !== undefined && wanted) this.defaults.set(task, fallback);
      else if (!hasFinishedElements(ledger, task)) queue.set(task, task.failure);
    }
    if (goal.abandoned) {
      const cause = ownFailures(goal)[0]?.failure;
      for (const task of goal.agenda.filter(isUnstarted)) if (!neededElsewhere(task)) queue.set(task, cause);
    }
    return this.spread(queue, goal);
  }

  private spread(queue: Map<Task, FailureRecord | undefined>, from: GoalState): GoalState[] {
    const { ledger } = this.known;
    const affected = new Set<GoalState>();
    for (const [task, cause] of queue) {
      // What another goal lost earlier has been spread already, except into this goal.
      const known = this.doomed.has(task) || !(isUnstarted(task) || task.failure?.state === "open");
      this.doomed.set(task, cause);
      const waiters = known
        ? from.agenda.filter((one) => isUnstarted(one) && ledger.inputsOf(one).includes(task))
        : ledger.waitersOf(task);
      for (const waiter of waiters) {
        const goal = ledger.goal(waiter.step.goal);
        if (goal.verdict === undefined) affected.add(goal);
        else if (!queue.has(waiter) && !this.doomed.has(waiter)) queue.set(waiter, cause);
      }
      if (!known) for (const goal of ledger.resultOf.get(task.step.id) ?? []) affected.add(goal);
    }
    return [...affected].filter((goal) => goal.verdict === undefined);
  }
}
