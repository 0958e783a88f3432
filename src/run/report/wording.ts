import { Stop } from "../../core/errors.js";
import type { Summary } from "../../core/report.js";
import { writeAnswer } from "../../planner/model/answer.js";
import { BrokenOff, type ModelClient } from "../../planner/model/client.js";
import { readStructured, writeStructured } from "../../planner/model/structured.js";
import type { Visit } from "../visit.js";
import { plainAnswer } from "./answer.js";

export interface Wording {
  text: string;
  structuredResponse?: unknown;
  /** The id under which the text has already been streamed. */
  streamedAs?: string;
  /** The model's own answer broke off, and this stands in for it. */
  broken?: boolean;
}

async function modelWording(visit: Visit, model: ModelClient, draft: Summary): Promise<Wording> {
  const { responseFormat, guardrails, verify } = visit.setup;
  const answer = visit.ledger.worded ?? visit.ledger.answer;
  if (responseFormat) {
    const direct = await readStructured({ text: answer ?? "", cutOff: false }, responseFormat);
    const { text, value } =
      "value" in direct ? direct : await writeStructured(visit, model, draft, responseFormat);
    return { text, structuredResponse: value };
  }
  if (answer !== undefined) return { text: answer };
  // An answer that may yet be turned down must not be streamed.
  const visible = guardrails.output.length === 0 && !verify;
  const { text, id } = await writeAnswer(visit, model, draft, visible);
  if (text === "") throw new Stop("modelError", "The model's answer was empty.");
  return { text, streamedAs: visible ? id : undefined };
}

/** The answer in a planner's or the model's words, if there is one to be had. */
export async function wording(visit: Visit, draft: Summary): Promise<Wording | undefined> {
  const { ledger, model, setup } = visit;
  if (ledger.answer !== undefined && !setup.responseFormat && !ledger.halted) return { text: ledger.answer };
  if (!model || ledger.stop) return undefined;
  try {
    const words = await modelWording(visit, model, draft);
    // What a guardrail or `verify` pauses on must be what the resumed run gives.
    if (!words.streamedAs && ledger.worded === undefined) visit.record({ type: "worded", text: words.text });
    return words;
  } catch (error) {
    if (!(error instanceof Stop)) throw error;
    // Code can stand in for the model's words, but neither for a format nor for text that is half sent.
    if (error.reason !== "modelError" || setup.responseFormat || error instanceof BrokenOff)
      visit.stop(error);
    else
      visit.flag({
        kind: "plainAnswer",
        message: `Code wrote the answer from the results. ${error.message}`,
      });
    return error instanceof BrokenOff
      ? { text: `(The answer broke off. The results follow.)\n${plainAnswer(draft)}`, broken: true }
      : undefined;
  }
}
