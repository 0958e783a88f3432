import { AIMessage } from "@langchain/core/messages";
import { conclude } from "../run/conclude.js";
import type { Setup } from "../run/setup.js";
import { type Node, nodeOf } from "./node.js";

/** Ends the run with its report and its answer. */
export function reporter(setup: Setup): Node {
  return nodeOf(setup, async (visit) => {
    const report = await conclude(visit);
    visit.emit({ type: "report", report });
    return { report, messages: [new AIMessage(report.answer ?? "")] };
  });
}
