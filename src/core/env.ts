/** Time, randomness and ids, injected so that the logic around them stays testable. */
export interface Env {
  now(): number;
  random(): number;
  newId(): string;
  /** Calls `action` after `ms`, unless the returned function is called first. */
  after(ms: number, action: () => void): () => void;
}

// A longer delay overflows Node's timers, which then fire at once.
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export const systemEnv: Env = {
  now: () => Date.now(),
  random: () => Math.random(),
  newId: () => crypto.randomUUID(),
  after(ms, action) {
    if (ms > LONGEST_TIMER_MS) return () => {};
    const timer = setTimeout(action, ms);
    return () => clearTimeout(timer);
  },
};
