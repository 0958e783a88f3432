import { END } from "@langchain/langgraph";
import type { RunState } from "../nodes/node.js";

export type NodeName = "guard" | "planner" | "executor" | "detourPlanner" | "bestEffort" | "reporter";
type Target = NodeName | typeof END;

/** For each node, where a run goes with each need, and `otherwise`. Studio draws these edges. */
export const EDGES: Record<NodeName, Partial<Record<RunState["needs"], Target>> & { otherwise: Target }> = {
  guard: { report: "reporter", otherwise: "planner" },
  planner: { report: "reporter", otherwise: "executor" },
  executor: { detour: "detourPlanner", bestEffort: "detourPlanner", plan: "planner", otherwise: "reporter" },
  detourPlanner: { bestEffort: "bestEffort", otherwise: "executor" },
  bestEffort: { otherwise: "executor" },
  reporter: { plan: "planner", otherwise: END },
};

export function route(from: NodeName, { run }: { run?: RunState }): Target {
  return (run && EDGES[from][run.needs]) ?? EDGES[from].otherwise;
}
