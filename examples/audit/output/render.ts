import type { Report } from "detour-planner";
import type { ToolName } from "../breaking.js";
import { goalsOf } from "../goals.js";
import type { Project } from "../sources/project.js";
import { detourLines } from "./detours.js";
import { groupBy } from "./group.js";
import { type Row, rowsOf } from "./rows.js";
import { oneLine, table } from "./terminal.js";
import { counted, some } from "./words.js";

const shown = (value: string | null | undefined): string =>
  value === undefined ? "unknown" : (value ?? "-");

function resultLines(rows: Row[]): string[] {
  const noted = rows.some(({ notes }) => notes.length > 0);
  return table([
    ["PACKAGE", "TYPE", "VERSION", "LICENCE", "FROM", noted ? "NOTE" : ""],
    ...rows.map(({ dependency, version, licence, sources, notes }) => [
      dependency.key,
      dependency.kinds.join(", "),
      shown(version),
      shown(licence),
      sources.join(" + ") || "-",
      notes.join("; "),
    ]),
  ]);
}

function gapLines(rows: Row[]): string[] {
  const gaps = rows.filter(({ problem }) => problem !== undefined);
  if (gaps.length === 0) return [];
  return [
    `No licence found for ${gaps.length}:`,
    ...[...groupBy(gaps, ({ problem = "" }) => problem)].flatMap(([problem, group]) => [
      `  ${problem}`,
      `      for ${some(group.map(({ dependency }) => dependency.key))}`,
    ]),
  ];
}

function verdict({ status }: Report, rows: Row[]): string {
  const tally = [
    ...groupBy(
      rows.filter(({ licence }) => licence),
      ({ licence }) => licence ?? "",
    ),
  ]
    .sort(([, a], [, b]) => b.length - a.length)
    .map(([licence, group]) => `${group.length} ${licence}`)
    .join("; ");
  const audited = rows.filter(({ problem }) => problem === undefined).length;
  const all = counted(rows.length, "dependency", "dependencies");
  return `${status.toUpperCase()}: ${audited} of ${all} audited${tally && ` (${tally})`}.`;
}

function breakHints({ failures }: Report, broken: ToolName[]): string[] {
  const idle = broken.filter((name) => !failures.some(({ tool }) => tool === name));
  return idle.length > 0
    ? [`This run never needed ${idle.join(" or ")}, so breaking it changed nothing.`]
    : [];
}

function page(blocks: string[][]): string {
  return blocks
    .filter((lines) => lines.length > 0)
    .map((lines) => lines.map(oneLine).join("\n"))
    .join("\n\n");
}

export function renderAudit(project: Project, report: Report, broken: ToolName[]): string {
  const title = [`Licences and versions of the direct dependencies of ${project.name}`];
  const rows = rowsOf(
    project,
    report,
    goalsOf(project).map(({ id }) => id),
  );
  if (rows.length === 0) return page([title, [report.answer ?? ""]]);
  const names = new Map(rows.map(({ goal, dependency }) => [goal, dependency.key]));
  const invitation =
    report.failures.length === 0 ? ["To see a recovery: npm start -- --break lock_file"] : [];
  return page([
    title,
    resultLines(rows),
    [...detourLines(report, (goal) => names.get(goal) ?? goal), ...breakHints(report, broken), ...invitation],
    gapLines(rows),
    [verdict(report, rows)],
  ]);
}

export function renderAnswer(report: Report, broken: ToolName[]): string {
  const { answer = "", status, usage, anomalies } = report;
  const calls = `${counted(usage.modelCalls, "model call")}, ${counted(usage.toolCalls, "tool call")}`;
  return page([
    answer.split(/\r?\n/),
    [...detourLines(report, (goal) => goal), ...breakHints(report, broken)],
    anomalies.map(({ message }) => `! ${message}`),
    [`${status.toUpperCase()}: ${calls}.`],
  ]);
}
