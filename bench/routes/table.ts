import { percent } from "../data-set-command.js";
import type { Mode } from "../fault-modes.js";
import { mean, type Quality } from "./quality.js";
import type { Recovery } from "./recovery.js";
import type { Span } from "./stopwatch.js";

function share(part: number, whole: number): string {
  return whole === 0 ? "-" : `${part}/${whole} ${percent(part, whole)}`;
}

function time({ wall, busy }: Span): string {
  return `${busy.toFixed(1)} ms (${wall.toFixed(1)} ms with waits for a processor)`;
}

export function figure(name: string, value: string | number): string {
  return `  ${name.padEnd(30)}${value}`;
}

export function qualityLines(quality: Quality): string[] {
  return [
    figure("at the optimum", share(quality.optimal, quality.tasks)),
    figure("mean cost ÷ optimum", quality.meanRatio.toFixed(4)),
    figure("median search", time(quality.medianSearch)),
    figure("longest event-loop block", time(quality.longestBlock)),
  ];
}

function row(name: string, ...cells: (string | number)[]): string {
  return `  ${name.padEnd(22)}${cells.map((cell, at) => String(cell).padStart(at < 4 ? 18 : 11)).join("")}`;
}

export const RECOVERY_HEAD = [
  row("", "runs recovered", "", "goals delivered", "", "met no", ""),
  row("mode", "with detours", "maxDetours: 0", "with detours", "maxDetours: 0", "fault", "waste"),
].join("\n");

export function recoveryLine({ kind, lasts }: Mode, full: Recovery, bare: Recovery): string {
  return row(
    `${kind}, ${lasts}`,
    ...[full, bare].map(({ recovered, struck }) => share(recovered, struck)),
    ...[full, bare].map(({ goalsDelivered, goalsExpected }) => share(goalsDelivered, goalsExpected)),
    full.neverStruck,
    full.waste.length > 0 ? mean(full.waste).toFixed(3) : "-",
  );
}

export const LEGEND =
  "Runs and goals are of the runs that called a faulty tool. A run is recovered if it delivers every goal that\n" +
  "can be reached, which may be none. Waste is the mean cost of a recovered run's good calls ÷ the optimum.";
