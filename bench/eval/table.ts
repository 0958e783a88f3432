import { taskOf } from "./results.js";
import { RUNTIME_NAMES } from "./runtimes.js";
import { type Score, score } from "./score.js";
import type { Trial } from "./trial.js";

const HEAD = [
  "tasks",
  "tools",
  "runtime",
  "solved",
  "false claims",
  "duplicate writes",
  "wrong writes",
  "model calls",
  "tokens in",
  "tokens out",
];

const GROUPS: [tasks: string, tools: string, holds: (trial: Trial) => boolean][] = [
  ["tuning", "clean", ({ task, faulty }) => taskOf(task).split === "tuning" && !faulty],
  ["tuning", "faulty", ({ task, faulty }) => taskOf(task).split === "tuning" && faulty],
  ["held out", "clean", ({ task, faulty }) => taskOf(task).split === "heldOut" && !faulty],
  ["held out", "faulty", ({ task, faulty }) => taskOf(task).split === "heldOut" && faulty],
  ["all", "both", () => true],
];

function figures(trials: readonly Trial[]): string[] {
  const scored = trials.map((trial) => ({ ...trial, ...score(taskOf(trial.task), trial) }));
  const sum = (field: keyof (Trial & Score)): string =>
    scored.reduce((total, trial) => total + Number(trial[field]), 0).toLocaleString("en-US");
  const counts = [
    "falseClaim",
    "duplicates",
    "wrongWrites",
    "modelCalls",
    "inputTokens",
    "outputTokens",
  ] as const;
  return [`${sum("solved")}/${trials.length}`, ...counts.map(sum)];
}

function markdown(rows: readonly string[][]): string {
  const widths = HEAD.map((_, at) => Math.max(...[HEAD, ...rows].map((row) => row[at]?.length ?? 0)));
  return [HEAD, widths.map((width) => "-".repeat(width)), ...rows]
    .map((row) => `| ${row.map((cell, at) => cell.padEnd(widths[at] ?? 0)).join(" | ")} |`)
    .join("\n");
}

/** One table for each model. */
export function tables(trials: readonly Trial[]): string {
  const ofModel = (name: string): string => {
    const rows = GROUPS.flatMap(([tasks, tools, holds]) =>
      RUNTIME_NAMES.flatMap((runtime) => {
        const some = trials.filter(
          (trial) => trial.model === name && trial.runtime === runtime && holds(trial),
        );
        return some.length > 0 ? [[tasks, tools, runtime, ...figures(some)]] : [];
      }),
    );
    return `Model: ${name}\n\n${markdown(rows)}`;
  };
  return [...new Set(trials.map(({ model }) => model))].map(ofModel).join("\n\n");
}

export function trialLine(trial: Trial): string {
  const task = taskOf(trial.task);
  const { solved, problems } = score(task, trial);
  const tools = trial.faulty ? task.fault.kind : "clean";
  return `${trial.runtime} ${task.id} (${tools}): ${solved ? "solved" : problems.join(", ")}`;
}
