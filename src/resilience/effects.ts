import type { Fault } from "../core/fault.js";
import type { Effect } from "../core/shapes.js";

/** Whether a call with this effect may have changed the world, given how it failed. */
export function inDoubt(effect: Effect | undefined, fault: Pick<Fault, "mayHaveApplied">): boolean {
  return effect !== "read" && fault.mayHaveApplied;
}

/**
 * The side-effect table: may this call be sent again?
 * `wanted` is the user's `retryOn`, which can never make an unsafe repeat safe.
 */
export function mayRetry(effect: Effect | undefined, fault: Fault, wanted: boolean | undefined): boolean {
  if (!inDoubt(effect, fault) || fault.stated) return wanted ?? fault.retryable;
  return effect === "idempotent" && (wanted ?? true);
}
