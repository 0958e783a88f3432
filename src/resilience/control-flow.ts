import { isGraphBubbleUp } from "@langchain/langgraph";

/** An interrupt, or another of LangGraph's signals that travel as errors. It is no failure, and must go on up. */
export function isControlFlow(thrown: unknown): boolean {
  return thrown instanceof Error && isGraphBubbleUp(thrown);
}
