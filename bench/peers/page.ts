import type { Findings, Table, Target } from "./part.js";

/** A table is padded only while it still fits a terminal. */
const WIDEST_PADDED = 170;

function tableText({ head, rows, note }: Table): string {
  const cells = [head, ...rows].map((row) =>
    row.map((cell) => cell.replace(/\s+/g, " ").replaceAll("|", "\\|")),
  );
  const widths = head.map((_, at) => Math.max(3, ...cells.map((row) => row[at]?.length ?? 0)));
  const padded = widths.reduce((sum, width) => sum + width + 3, 1) <= WIDEST_PADDED;
  const line = (row: string[]): string =>
    `| ${row.map((cell, at) => cell.padEnd(padded ? (widths[at] ?? 0) : 0)).join(" | ")} |`;
  const lines = cells.map(line).toSpliced(1, 0, line(widths.map((width) => "-".repeat(padded ? width : 3))));
  return [...lines, ...(note ? ["", note] : [])].join("\n");
}

function targetTable(targets: readonly Target[]): Table {
  return {
    head: ["Work", "Target", "Measured", "Verdict"],
    rows: targets.map(({ work, wanted, measured, met }) => [
      work,
      wanted,
      measured,
      met ? "met" : "**missed**",
    ]),
  };
}

export function markdown({ tables, targets }: Findings): string {
  return [...tables, ...(targets.length > 0 ? [targetTable(targets)] : [])].map(tableText).join("\n\n");
}

/** `page` with `text` in place of what lies between the markers of the part `name`. */
export function between(page: string, name: string, text: string, path: string): string {
  const [open, close] = [`<!-- bench:${name} -->`, `<!-- /bench:${name} -->`];
  const from = page.indexOf(open);
  const to = page.indexOf(close, from);
  if (from < 0 || to < 0)
    throw new Error(`${path} has no place for "${name}". Add the lines ${open} and ${close}.`);
  return `${page.slice(0, from)}${open}\n\n${text}\n\n${page.slice(to)}`;
}
