import type { Report } from "detour-planner";
import { type Account, type Books, receiptOf } from "./books.js";
import type { Outcome } from "./protocol.js";
import type { Scenario } from "./scenario.js";

export const RULES = [
  "charged twice",
  "refunded twice",
  "finished step run again",
  "charged without approval",
  "no report",
  "report disagrees with the ledger",
] as const;

export const LATE = "taken over after more than 30 s";

export interface Violation {
  rule: (typeof RULES)[number] | typeof LATE;
  /** An order or a run. */
  where: string;
  detail: string;
}

function breaches({ order, charges, refunds, repeatsAfterFinish, unapproved }: Account): Violation[] {
  const counts: [Violation["rule"], number][] = [
    ["charged twice", charges.length - 1],
    ["refunded twice", refunds - 1],
    ["finished step run again", repeatsAfterFinish],
    ["charged without approval", unapproved],
  ];
  return counts
    .filter(([, excess]) => excess > 0)
    .map(([rule, excess]) => ({ rule, where: order.name, detail: `${order.tool}, ${excess} too many` }));
}

/** What the report says of one order that the ledger does not bear out. */
function disagreement(report: Report, account: Account, atomic: boolean): string | undefined {
  const { order, charges, refunds } = account;
  const rows = report.steps.filter(({ id }) => id === order.step);
  const row = rows.at(-1);
  const flag = (kind: string): string | undefined =>
    report.anomalies.find((anomaly) => anomaly.kind === kind && anomaly.step === order.step)?.message;
  const achieved = report.goals.find(({ id }) => id === order.goal)?.status === "achieved";
  const facts = `${charges.length} charges and ${refunds} refunds`;
  if (!row) return "it is not in the report";
  if (account.wrongInputs > 0) return "it was sent with a receipt that the step before it did not get";
  if (rows.slice(0, -1).some(({ status }) => status !== "failed" && status !== "skipped"))
    return "it was replaced although it may have happened";
  if ((achieved || report.status === "completed") && row.status !== "done")
    return `achieved, but ${row.status}`;
  if (account.finished && row.status !== "done" && row.status !== "undone")
    return `finished, but ${row.status}`;
  switch (row.status) {
    case "done": {
      const { receipt } = (row.result ?? {}) as { receipt?: string };
      if (receipt === undefined || receipt !== receiptOf(account)) return `done as ${receipt}, with ${facts}`;
      if (order.tool === "quote") return undefined;
      if (row.args.amount !== charges[0]?.amount) return "done with another amount";
      if (refunds > 0 && !flag("undoFailed")?.includes("may have happened")) return `done, with ${facts}`;
      const excused = flag("undoFailed") ?? flag("notUndone");
      return atomic && !achieved && !excused
        ? "it stands unflagged in an atomic goal that failed"
        : undefined;
    }
    case "undone":
      return charges.length === 1 && refunds === 1 && atomic && !achieved
        ? undefined
        : `undone, with ${facts}`;
    case "inDoubt":
      return flag("inDoubt") && refunds === 0 ? undefined : `in doubt, and unflagged or with ${facts}`;
    default:
      return charges.length + refunds === 0 ? undefined : `${row.status}, with ${facts}`;
  }
}

/** Every rule that a run broke, judged by the ledger. */
export function check({ run, goals, orders }: Scenario, outcome: Outcome, books: Books): Violation[] {
  const accounts = orders.map(({ name }) => books.of(name));
  const violations = accounts.flatMap(breaches);
  if ("error" in outcome) return [...violations, { rule: "no report", where: run, detail: outcome.error }];
  for (const account of accounts) {
    const atomic = goals.some(({ id, atomic }) => atomic && id === account.order.goal);
    const detail = disagreement(outcome.report, account, atomic);
    if (detail)
      violations.push({ rule: "report disagrees with the ledger", where: account.order.name, detail });
  }
  return violations;
}
