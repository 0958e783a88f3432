import { guardInput } from "../run/guardrails.js";
import { plan } from "../run/planning/plan.js";
import type { Setup } from "../run/setup.js";
import { type Node, nodeOf } from "./node.js";

/** Asks for the first plan, for the next after `more` or an objection, or for the correction of slips. */
export function planner(setup: Setup): Node {
  return nodeOf(setup, async (visit, { failures }) => {
    // No tool can start before this node ends, so none starts before these guardrails have passed.
    await Promise.all([guardInput(visit, "besidePlanning"), plan(visit, failures)]);
  });
}
