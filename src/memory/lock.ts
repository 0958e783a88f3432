/** The key of a checkpointer's `RunLock`. */
export const RUN_LOCK: unique symbol = Symbol.for("detour-planner.runLock");

/**
 * Offered by a checkpointer that can tell a live process from a dead one. Without it, a second invocation
 * takes a run over from the first, which is safe but leaves the first one's writes in flight in doubt.
 */
export interface RunLock {
  /**
   * Takes the lock without waiting, or returns nothing if someone holds it. It must end with its process.
   * `finished` tells the release that nobody will need this run's lock again.
   */
  tryLock(threadId: string, runId: string): ((finished: boolean) => void) | undefined;
}
