import { execute } from "../run/execution/execute.js";
import type { Setup } from "../run/setup.js";
import { type Node, nodeOf } from "./node.js";

/** Runs steps until nothing more can start. */
export function executor(setup: Setup): Node {
  return nodeOf(setup, async (visit, { run }) => {
    await execute(visit, run.visits);
  });
}
