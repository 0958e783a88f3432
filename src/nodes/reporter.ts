import { AIMessage, AIMessageChunk } from "@langchain/core/messages";
import { pushMessage } from "@langchain/langgraph";
import { BLOCKED_INPUT } from "../planner/model/conversation.js";
import { conclude } from "../run/report/conclude.js";
import type { Setup } from "../run/setup.js";
import { inputMark } from "../run/start/stale-input.js";
import { type Node, nodeOf } from "./node.js";

/** Ends the run with its report and its answer, unless `verify` sends it back. */
export function reporter(setup: Setup): Node {
  return nodeOf(setup, async (visit) => {
    const conclusion = await conclude(visit);
    if (!conclusion) return undefined;
    const { report, structuredResponse, streamedAs, text = "" } = conclusion;
    const content = report.answer ?? "";
    // A message replaces an earlier one of the same id, and some servers give every reply the same.
    const id =
      streamedAs && visit.thread.some((message) => message.id === streamedAs) ? visit.run.id : streamedAs;
    // The stream has had the model's words, and does not repeat a message whose id it has seen. It lacks the rest.
    if (id && (id !== streamedAs || content.length > text.length)) {
      pushMessage(new AIMessageChunk({ id, content: content.slice(text.length) }), {
        ...visit.config,
        stateKey: null,
      });
    }
    visit.record({ type: "end" });
    visit.emit({ type: "report", report });
    const blocked = report.guardrail?.stage === "input" && { [BLOCKED_INPUT]: true };
    const response_metadata = { ...inputMark(visit.ledger.input), ...blocked };
    return { report, structuredResponse, messages: [new AIMessage({ id, content, response_metadata })] };
  });
}
