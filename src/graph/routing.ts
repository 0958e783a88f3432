import { Runnable } from "@langchain/core/runnables";
import { END } from "@langchain/langgraph";
import type { Needs } from "../nodes/needs.js";
import type { RunState } from "../nodes/node.js";

export type NodeName = "guard" | "planner" | "executor" | "detourPlanner" | "bestEffort" | "reporter";
type Target = NodeName | typeof END;

/** For each node, where a run goes with each need, and `otherwise`. Studio draws these edges. */
export const EDGES: Record<NodeName, Partial<Record<Needs, Target>> & { otherwise: Target }> = {
  guard: { report: "reporter", otherwise: "planner" },
  planner: { report: "reporter", otherwise: "executor" },
  executor: { detour: "detourPlanner", bestEffort: "detourPlanner", plan: "planner", otherwise: "reporter" },
  detourPlanner: { bestEffort: "bestEffort", otherwise: "executor" },
  bestEffort: { otherwise: "executor" },
  reporter: { plan: "planner", otherwise: END },
};

function route(from: NodeName, { run }: { run?: RunState }): Target {
  return (run && EDGES[from][run.needs]) ?? EDGES[from].otherwise;
}

/** A node's edge. A plain function would show in every trace as a run named "RunnableLambda". */
export class Router extends Runnable<{ run?: RunState }, Target> {
  readonly lc_namespace = ["detour-planner"];

  constructor(private readonly from: NodeName) {
    super();
  }

  async invoke(state: { run?: RunState }): Promise<Target> {
    return route(this.from, state);
  }
}
