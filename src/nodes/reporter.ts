import { AIMessage, AIMessageChunk } from "@langchain/core/messages";
import { pushMessage } from "@langchain/langgraph";
import { BLOCKED_INPUT } from "../planner/model/conversation.js";
import { conclude } from "../run/conclude.js";
import type { Setup } from "../run/setup.js";
import { type Node, nodeOf } from "./node.js";

/** Ends the run with its report and its answer, unless `verify` sends it back. */
export function reporter(setup: Setup): Node {
  return nodeOf(setup, async (visit) => {
    const conclusion = await conclude(visit);
    if (!conclusion) return undefined;
    const { report, structuredResponse, streamedAs: id, text = "" } = conclusion;
    const content = report.answer ?? "";
    // The stream has had the model's words under this id, and will not repeat them. It still lacks the rest.
    if (id && content.length > text.length) {
      pushMessage(new AIMessageChunk({ id, content: content.slice(text.length) }), {
        ...visit.config,
        stateKey: null,
      });
    }
    visit.emit({ type: "report", report });
    const response_metadata = report.guardrail?.stage === "input" ? { [BLOCKED_INPUT]: true } : {};
    return { report, structuredResponse, messages: [new AIMessage({ id, content, response_metadata })] };
  });
}
