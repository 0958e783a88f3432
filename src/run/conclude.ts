import { Stop } from "../core/errors.js";
import type { Report } from "../core/report.js";
import { writeAnswer } from "../planner/model/answer.js";
import type { ModelClient } from "../planner/model/client.js";
import { missingLine, plainAnswer } from "./report/answer.js";
import { buildReport } from "./report/build.js";
import type { Visit } from "./visit.js";

async function modelAnswer(visit: Visit, model: ModelClient, draft: Report): Promise<string | undefined> {
  let why = "The model's answer was empty.";
  try {
    const words = await writeAnswer(visit, model, draft);
    if (words !== "") return words;
  } catch (error) {
    if (!(error instanceof Stop)) throw error;
    if (error.reason !== "modelError") return void visit.stop(error);
    why = error.message;
  }
  visit.flag({ kind: "plainAnswer", message: `Code wrote the answer from the results. ${why}` });
  return undefined;
}

/** Builds the final report, with the answer. */
export async function conclude(visit: Visit): Promise<Report> {
  const { ledger, redactor, model } = visit;
  let report = buildReport(visit, redactor, visit.elapsed);
  let words = ledger.answer;
  if (words === undefined && model && !ledger.stop) {
    words = await modelAnswer(visit, model, report);
    report = buildReport(visit, redactor, visit.elapsed);
  }
  const body = words ?? (report.status === "blocked" ? "" : plainAnswer(report));
  const answer = [body, missingLine(report)].filter(Boolean).join("\n\n");
  // The round trip drops undefined fields, and unties the report from the run's own values.
  return JSON.parse(JSON.stringify({ ...report, answer }));
}
