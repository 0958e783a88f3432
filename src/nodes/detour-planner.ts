import { detour } from "../run/recovery/detour.js";
import type { Setup } from "../run/setup.js";
import { type Node, nodeOf } from "./node.js";

/** Reads the failure log, and finds a detour for each goal that cannot go on. */
export function detourPlanner(setup: Setup): Node {
  return nodeOf(setup, async (visit, { failures }) => {
    await detour(visit, failures);
  });
}
