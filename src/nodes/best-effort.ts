import { makeBestEffort } from "../run/recovery/best-effort.js";
import type { Setup } from "../run/setup.js";
import { type Node, nodeOf } from "./node.js";

/** Defaults or skips what has no detour, so that the rest can go on. */
export function bestEffort(setup: Setup): Node {
  return nodeOf(setup, async (visit) => {
    makeBestEffort(visit);
  });
}
