import type { Json } from "../core/json.js";
import type { Anomaly, DetourReport, Usage } from "../core/report.js";
import { CallHistory } from "./call-history.js";
import type { CallId, EntryOf, RunInput } from "./entries.js";
import { type Call, type FailureRecord, type GoalState, isUnstarted, type Task } from "./task.js";

function found<T>(value: T | undefined, what: string): T {
  if (value === undefined) throw new Error(`The run's journal refers to ${what}, which it does not hold`);
  return value;
}

/** The state of a run in memory. Only `apply` changes it, so replaying the journal rebuilds it exactly. */
export class Ledger {
  input: RunInput = { objective: "", goals: [], facts: {} };
  begun = false;
  readonly goals = new Map<string, GoalState>();
  /** Every task, by number. */
  readonly tasks: Task[] = [];
  /** The task that each step id stands for now. */
  readonly current = new Map<string, Task>();
  /** For each step id, the tasks that wait for it or did. */
  readonly dependants = new Map<string, Task[]>();
  /** For each step id, the goals whose result it yields or did. */
  readonly resultOf = new Map<string, Set<GoalState>>();
  /** Tasks with a result, in the order in which they got it. */
  readonly finished: Task[] = [];
  readonly failures = new Map<string, FailureRecord>();
  readonly history = new CallHistory();
  readonly detours: DetourReport[] = [];
  readonly anomalies: Anomaly[] = [];
  readonly droppedModels = new Set<string>();
  /** How many answers to interrupts each visit to the executor has taken. */
  readonly answersTaken = new Map<string, number>();
  readonly usage: Usage = { modelCalls: 0, inputTokens: 0, outputTokens: 0, toolCalls: 0, cost: 0, ms: 0 };
  /** Calls started, not counting retries. */
  stepsStarted = 0;
  turns = 0;
  /** "open" until the first plan and after `more`; "unanswered" if no planner could go on from there. */
  planning: "open" | "closed" | "unanswered" = "open";
  planned = false;
  /** The answer that came with a plan of no steps. */
  answer?: string;
  /** The latest objection of `verify`. */
  objection?: EntryOf<"objection">;
  /** No plan has answered that objection yet. */
  objected = false;
  cleared = false;
  stop?: EntryOf<"stop">;

  goal(id: string): GoalState {
    return found(this.goals.get(id), `goal "${id}"`);
  }

  task(number: number): Task {
    return found(this.tasks[number], `task ${number}`);
  }

  call({ task, element }: CallId): Call {
    return found(this.task(task).calls.get(element), `call ${task}.${element}`);
  }

  /** An input fact as one goal sees it. */
  fact(goal: string, name: string): Json | undefined {
    const given = this.goals.get(goal)?.goal.given;
    const from = given && Object.hasOwn(given, name) ? given : this.input.facts;
    return Object.hasOwn(from, name) ? (from[name] as Json) : undefined;
  }

  /** The unstarted tasks that wait for this one, by reference, by `after` or as their goal's next write. */
  waitersOf(task: Task): Task[] {
    const byId = this.current.get(task.step.id) === task ? (this.dependants.get(task.step.id) ?? []) : [];
    const next = task.nextWrite?.previousWrite === task ? [task.nextWrite] : [];
    return [...new Set([...byId, ...next])].filter(isUnstarted);
  }

  /** The tasks that this one waits for. */
  inputsOf(task: Task): Task[] {
    const inputs = [...task.dependencies.map((id) => this.current.get(id)), task.previousWrite];
    return [...new Set(inputs.filter((input) => input !== undefined))];
  }

  /** Without a model or a plan, the steps already planned can still run. Every other stop ends the run. */
  get halted(): boolean {
    return this.stop !== undefined && this.stop.reason !== "modelError" && this.stop.reason !== "noPlan";
  }

  get blocked(): boolean {
    return this.stop?.reason === "refusal" || this.stop?.reason === "guardrail";
  }

  get slips(): Task[] {
    return this.tasks.filter((task) => task.status === "slipped");
  }
}
