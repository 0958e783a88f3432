import { Redactor } from "../../core/redact.js";
import type { GoalReport, Report, StepReport, Summary } from "../../core/report.js";
import { FORMAT_VERSION } from "../../core/shapes.js";
import { failureOf, redactFailure } from "../../memory/failure-log.js";
import type { Ledger } from "../../memory/ledger.js";
import type { Task } from "../../memory/task.js";
import { argsOf } from "../../memory/task.js";
import type { Knowledge } from "../../planner/seam.js";
import { stepStatus } from "../events.js";
import { anomaliesOf } from "./anomalies.js";
import { goalReport, isWithdrawn, valueSoFar } from "./goals.js";
import { timelineOf } from "./timeline.js";

function stepReport(
  ledger: Ledger,
  task: Task,
  indexOf: ReadonlyMap<Task, number>,
  redactor: Redactor,
): StepReport {
  const { id, goal, tool, forEach } = task.step;
  const calls = [...task.calls.values()];
  const sum = (field: "attempts" | "cost" | "ms"): number =>
    calls.reduce((total, call) => total + call[field], 0);
  return {
    id,
    goal,
    tool,
    args: redactor.value(argsOf(task)),
    status: stepStatus(task),
    result: redactor.value(isWithdrawn(task) && !forEach ? calls[0]?.value : valueSoFar(ledger, task)),
    attempts: sum("attempts"),
    cost: sum("cost"),
    ms: sum("ms"),
    inputs: (task.inputs ?? ledger.inputsOf(task)).flatMap((input) => indexOf.get(input) ?? []),
    detour: task.detour,
  };
}

export function reportedTasks({ tasks }: Ledger): Task[] {
  return tasks.filter(({ status }) => status !== "restated");
}

function statusOf(ledger: Ledger, goals: readonly GoalReport[]): Report["status"] {
  if (ledger.blocked) return "blocked";
  const missed = goals.filter(({ status }) => status !== "achieved");
  if (missed.length === 0 && ledger.planning === "closed") return "completed";
  if (missed.some(({ id }) => ledger.goal(id).goal.required)) return "failed";
  return goals.some(({ status }) => status !== "skipped" && status !== "abandoned") ? "partial" : "failed";
}

export function summaryOf(known: Knowledge, redactor: Redactor): Summary {
  const { ledger } = known;
  const goals = [...ledger.goals.values()].map((goal) => goalReport(known, goal));
  // A goal's result is what the user asked for, even if it is a new key. Only those that the user gave go.
  const supplied = new Redactor({ learnsWords: false });
  supplied.learn([ledger.input.facts, ledger.input.goals, ledger.tasks.map(({ step }) => step.args)]);
  return {
    status: statusOf(ledger, goals),
    goals: goals.map((goal) => ({ ...goal, result: supplied.scrub(goal.result) })),
    anomalies: anomaliesOf(known, goals).map((anomaly) => ({
      ...anomaly,
      message: redactor.text(anomaly.message),
    })),
  };
}

/** The report without its answer. */
export function buildReport(known: Knowledge, redactor: Redactor, ms: number): Report {
  const { ledger } = known;
  const { status, goals, anomalies } = summaryOf(known, redactor);
  const tasks = reportedTasks(ledger);
  const indexOf = new Map(tasks.map((task, index) => [task, index]));
  return {
    version: FORMAT_VERSION,
    status,
    stopReason: ledger.stop?.reason ?? "done",
    objective: redactor.text(ledger.input.objective) || undefined,
    goals,
    steps: tasks.map((task) => stepReport(ledger, task, indexOf, redactor)),
    failures: [...ledger.failures.values()].map((record) => redactFailure(failureOf(record), redactor)),
    detours: ledger.detours.map((detour) => ({
      ...detour,
      ...redactor.value({ why: detour.why, steps: detour.steps }),
    })),
    anomalies,
    usage: { ...ledger.usage, ms },
    ...timelineOf(ledger, indexOf, redactor),
    guardrail: redactor.value(ledger.stop?.guardrail),
  };
}
