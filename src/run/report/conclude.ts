import { Stop } from "../../core/errors.js";
import { asText, type Json } from "../../core/json.js";
import type { Report } from "../../core/report.js";
import { THINK } from "../../planner/model/think.js";
import { diagnose } from "../../resilience/classify.js";
import { isControlFlow } from "../../resilience/control-flow.js";
import { withDeadline } from "../../resilience/deadline.js";
import { guardOutput } from "../guardrails.js";
import { rollBack } from "../recovery/undo.js";
import type { Visit } from "../visit.js";
import { missingLine, plainAnswer } from "./answer.js";
import { buildReport, summaryOf } from "./build.js";
import { goalReport } from "./goals.js";
import { type Wording, wording } from "./wording.js";

const SHORTEST_QUOTE = 8;

export interface Conclusion extends Partial<Wording> {
  report: Report;
}

/** The report as it stands. Without `words`, code writes the answer. */
function reportWith(visit: Visit, words: Wording | undefined): Report {
  const report = buildReport(visit, visit.redactor, visit.clock.elapsed);
  const unformatted = visit.setup.responseFormat && words?.structuredResponse === undefined;
  if ((unformatted || words?.broken) && report.status === "completed") report.status = "partial";
  const body = words?.text ?? (report.status === "blocked" ? "" : plainAnswer(report));
  const answer = [body, missingLine(report)].filter(Boolean).join("\n\n");
  // The round trip drops undefined fields, and unties the report from the run's own values.
  return JSON.parse(JSON.stringify({ ...report, answer }));
}

/** Calls the user's code under a deadline. If it fails, that costs a flag and not the report. */
async function consult(
  visit: Visit,
  name: string,
  call: () => unknown,
  cut: AbortSignal | undefined = visit.config.signal,
): Promise<{ said: unknown } | undefined> {
  const { env, limits } = visit.setup;
  try {
    return { said: await withDeadline(call, limits.toolTimeoutMs, cut, env) };
  } catch (error) {
    cut?.throwIfAborted();
    if (isControlFlow(error)) throw error;
    visit.flag({ kind: "callbackError", message: `${name} threw: ${diagnose(error, env.now()).message}` });
    return undefined;
  }
}

/** Whether `verify` sends the run back to planning. */
async function objects(visit: Visit, words: Wording | undefined): Promise<boolean> {
  const { verify } = visit.setup;
  if (!verify || visit.ledger.stop) return false;
  const report = reportWith(visit, words);
  const verdict = await visit.untilStop(() => consult(visit, "verify", () => verify(report), visit.signal));
  if (verdict && (verdict.said === true || verdict.said === undefined || verdict.said === null)) return false;
  const reason =
    typeof verdict?.said === "string" && verdict.said ? verdict.said : "The result was not accepted.";
  visit.record({ type: "objection", reason, answer: report.answer ?? "" });
  if (verdict) return true;
  visit.stop(new Stop("noPlan", "The result could not be verified."));
  visit.record({ type: "noPlan" });
  return false;
}

async function handled(visit: Visit, words: Wording | undefined): Promise<Wording | undefined> {
  const { errorHandlers } = visit.setup;
  const reason = visit.ledger.stop?.reason ?? "done";
  const handler = errorHandlers[reason];
  const report = handler && reportWith(visit, words);
  if (!report || (reason === "done" && report.status === "completed")) return words;
  const { said } = (await consult(visit, `errorHandlers.${reason}`, () => handler(report))) ?? {};
  if (typeof said === "string") return { text: said, structuredResponse: words?.structuredResponse };
  if (said !== undefined)
    visit.flag({
      kind: "callbackError",
      message: `errorHandlers.${reason} must return a string or nothing.`,
    });
  return words;
}

/** A blocked answer may quote a result, or repeat what the model thought, and the report is streamed too. */
function withholding(report: Report, blocked: Report, byCode: boolean): Report {
  const shown = new Set(byCode ? blocked.goals.map(({ result }) => JSON.stringify(result)) : []);
  const hide = <T extends { result?: unknown }>(item: T): T => {
    if (item.result === undefined) return item;
    const text = asText(item.result as Json);
    const spoken = text !== "" && (blocked.answer === text || blocked.answer?.startsWith(`${text}\n\n`));
    const quoted = text.length >= SHORTEST_QUOTE && blocked.answer?.includes(text);
    return spoken ||
      quoted ||
      ("tool" in item && item.tool === THINK.info.name) ||
      shown.has(JSON.stringify(item.result))
      ? { ...item, result: "[withheld]" }
      : item;
  };
  return { ...report, goals: report.goals.map(hide), steps: report.steps.map(hide) };
}

/** Builds the final report with its answer. Returns nothing if `verify` sends the run back. */
export async function conclude(visit: Visit): Promise<Conclusion | undefined> {
  const { ledger, setup } = visit;
  if (ledger.objected && ledger.planning === "open" && !ledger.halted) return undefined;
  await rollBack(visit);
  const own =
    visit.model || ledger.answer !== undefined
      ? await wording(visit, summaryOf(visit, visit.redactor))
      : undefined;
  if (await objects(visit, own)) return undefined;
  await visit.memory?.learn(
    visit,
    (goal) => !ledger.objected && goalReport(visit, ledger.goal(goal)).status === "achieved",
  );
  const words = await handled(visit, own);
  const report = reportWith(visit, words);
  const unguarded = setup.guardrails.output.length === 0 || ledger.stop?.reason === "guardrail";
  const subject = { output: report.answer ?? "", structuredResponse: words?.structuredResponse, report };
  if (unguarded || (await guardOutput(visit, subject))) return { ...words, report };
  const instead = await handled(visit, undefined);
  return { report: withholding(reportWith(visit, instead), report, words === undefined) };
}
