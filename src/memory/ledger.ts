import type { Json } from "../core/json.js";
import type { Anomaly, DetourReport, Usage } from "../core/report.js";
import { isWrite } from "../core/shapes.js";
import { CallHistory } from "./call-history.js";
import type { CallId, EntryOf, RunInput, TaskSpec } from "./entries.js";
import {
  type Call,
  type FailureRecord,
  type GoalState,
  isUnstarted,
  sentCalls,
  type TakenDetour,
  type Task,
} from "./task.js";
import type { Stretch } from "./timeline.js";

function found<T>(value: T | undefined, what: string): T {
  if (value === undefined) throw new Error(`The run's journal refers to ${what}, which it does not hold`);
  return value;
}

/** The state of a run in memory. Only `apply` changes it for good, so replaying the journal rebuilds it exactly. */
export class Ledger {
  input: RunInput = { objective: "", goals: [], facts: {} };
  begun = false;
  startedAt?: number;
  readonly stretches: Stretch[] = [];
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
  readonly taken: TakenDetour[] = [];
  readonly anomalies: Anomaly[] = [];
  readonly droppedModels = new Set<string>();
  /** Tasks with a call that is or was to be undone. */
  readonly undoing = new Set<Task>();
  /** The question that the run waits for an answer to. */
  pause?: EntryOf<"pause">;
  /** Node visits that have made their work durable. */
  visits = 0;
  /** Calls that have come to an end. */
  ended = 0;
  /** Nothing was planned since the executor last ran out of work. */
  drained = true;
  readonly usage: Usage = { modelCalls: 0, inputTokens: 0, outputTokens: 0, toolCalls: 0, cost: 0, ms: 0 };
  /** Calls started, not counting retries. */
  stepsStarted = 0;
  turns = 0;
  /** "open" until the first plan and after `more`; "unanswered" if no planner could go on from there. */
  planning: "open" | "closed" | "unanswered" = "open";
  planned = false;
  /** The answer that came with a plan of no steps. */
  answer?: string;
  worded?: string;
  /** It has ended with a report. */
  over = false;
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

  /** The task that yields the goal's result, as the plan stands. */
  resultTask({ resultStep }: GoalState): Task | undefined {
    return resultStep === undefined ? undefined : this.current.get(resultStep);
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

  /** When the write finished, on the clock of `Call.sequence`: Infinity if it is yet to, -1 if no write came of it. */
  finishedAt(id: string): number {
    const task = this.current.get(id);
    if (!task?.result) return Infinity;
    const writes = isWrite(task.effect) ? sentCalls(task) : [];
    return writes.reduce((last, { sequence = -1 }) => Math.max(last, sequence), -1);
  }

  /** Whether the step waits for a new write that ends after `failed` failed, such as logging in. */
  writesSince({ afterWrite }: TaskSpec, failed: Call): boolean {
    return afterWrite !== undefined && this.finishedAt(afterWrite) > (failed.sequence ?? Infinity);
  }

  /** Without a model or a plan, the steps already planned can still run. Every other stop ends the run. */
  get halted(): boolean {
    return this.stop !== undefined && this.stop.reason !== "modelError" && this.stop.reason !== "noPlan";
  }

  get blocked(): boolean {
    return this.stop?.reason === "refusal" || this.stop?.reason === "guardrail";
  }

  get running(): Task[] {
    return this.tasks.filter((task) => task.status === "running");
  }

  get slips(): Task[] {
    return this.tasks.filter((task) => task.status === "slipped");
  }
}
