import type { DrillRow } from "./row.js";

const HEAD = ["tool", "fault", "recovered", "how", "extra cost"];

function how({ outcome, detours, report }: DrillRow): string {
  switch (outcome) {
    case "retried":
      return "retry";
    case "detoured": {
      const ways = detours.map(({ planner, steps }) => {
        const tools = [...new Set(steps.map(({ tool }) => tool))];
        return `${planner}: ${tools.join(", ") || "no new step"}`;
      });
      return [...new Set(ways)].join("; ") || "a new plan";
    }
    case "unnoticed":
      return "unnoticed; add `output` or `check`";
    case "inDoubt":
      return "left in doubt";
    case "timedOut":
      return "the hang outlasts the run; lower `timeoutMs`";
    case "notCalled":
      return "not called in this run";
    case "failed":
      return report.stopReason === "done" ? "no way around" : `stopped: ${report.stopReason}`;
  }
}

function extra({ extraCost, extraModelCalls }: DrillRow): string {
  const cost = `${extraCost > 0 ? "+" : ""}${extraCost}`;
  return extraModelCalls > 0
    ? `${cost}, +${extraModelCalls} model call${extraModelCalls > 1 ? "s" : ""}`
    : cost;
}

function recovered(row: DrillRow): string {
  if (row.outcome === "notCalled") return "-";
  return row.recovered ? "yes" : "no";
}

export function tableOf(rows: readonly DrillRow[], singlePoints: readonly string[]): string {
  const cells = [HEAD, ...rows.map((row) => [row.tool, row.fault, recovered(row), how(row), extra(row)])];
  const widths = HEAD.map((_, column) => Math.max(...cells.map((line) => line[column]?.length ?? 0)));
  const lines = cells.map((line) => line.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join("  "));
  return [
    ...lines.map((line) => line.trimEnd()),
    "",
    `Recovered from ${rows.filter((row) => row.recovered).length} of ${rows.length} faults.`,
    `Single points of failure: ${singlePoints.join(", ") || "none"}.`,
  ].join("\n");
}
