import { plan } from "../run/plan.js";
import type { Setup } from "../run/setup.js";
import { type Node, nodeOf } from "./node.js";

/** Asks for the first plan, for the next after `more`, or for the correction of slips. */
export function planner(setup: Setup): Node {
  return nodeOf(setup, async (visit, { failures }) => {
    await plan(visit, failures);
  });
}
