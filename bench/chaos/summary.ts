import type { ChaosResult } from "./chaos.js";
import { RULES } from "./check.js";

const MOST_SHOWN = 20;

function tally(names: readonly string[]): string {
  const kinds = [...new Set(names)].sort();
  const counts = kinds.map((kind) => `${names.filter((name) => name === kind).length} ${kind}`);
  return `${names.length} (${counts.join(", ")})`;
}

export function summaryOf({ runs, resumes, kills, reports, ledger, violations }: ChaosResult): string {
  const accounts = ledger.books.all;
  const times = [...resumes.values()];
  const sum = (numbers: number[]): number => numbers.reduce((total, number) => total + number, 0);
  const steps = reports.flatMap((report) => report.steps);
  const detours = reports.flatMap((report) => report.detours).filter(({ outcome }) => outcome === "taken");
  return [
    `runs: ${runs}, of which ${resumes.size} were killed under way, ${times.filter((n) => n > 1).length} more than once`,
    `kills: ${tally(kills)}`,
    `resumes: ${sum(times)}`,
    `dropped connections: ${ledger.drops.before} before applying, ${ledger.drops.after} after`,
    `charges: ${tally(accounts.flatMap(({ order, charges }) => charges.map(() => order.tool)))}`,
    `refunds: ${sum(accounts.map(({ refunds }) => refunds))}`,
    `approvals: ${tally(accounts.filter(({ reviewed }) => reviewed).map(({ order }) => order.decision))}`,
    `detours: ${detours.length}`,
    `reports: ${tally(reports.map(({ status }) => status))}`,
    `steps: ${tally(steps.map(({ status }) => status))}`,
    `in doubt: ${tally(steps.filter(({ status }) => status === "inDoubt").map(({ tool }) => tool))}`,
    "",
    ...RULES.map((rule) => `${rule}: ${violations.filter((violation) => violation.rule === rule).length}`),
    ...violations.slice(0, MOST_SHOWN).map(({ rule, where, detail }) => `  ${where}: ${rule}: ${detail}`),
  ].join("\n");
}
