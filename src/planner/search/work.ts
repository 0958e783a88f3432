import { setImmediate } from "node:timers/promises";

/** A computation that yields wherever it may be paused. */
export type Pausable<T> = Generator<void, T, void>;

/** A few milliseconds of work, even before the engine has optimised the code. */
const OPERATIONS_BETWEEN_PAUSES = 5_000;

/** Counts operations instead of time, so that every machine finds the same route. */
export class Work {
  spent = 0;
  private nextPause = OPERATIONS_BETWEEN_PAUSES;
  private readonly budget: number;

  constructor(budget: number) {
    this.budget = budget;
  }

  get exhausted(): boolean {
    return this.spent >= this.budget;
  }

  /** Records operations, and says whether a pause is due. */
  spend(operations: number): boolean {
    this.spent += operations;
    if (this.spent < this.nextPause) return false;
    this.nextPause = this.spent + OPERATIONS_BETWEEN_PAUSES;
    return true;
  }
}

export async function runWithPauses<T>(computation: Pausable<T>, signal?: AbortSignal): Promise<T> {
  for (;;) {
    signal?.throwIfAborted();
    const state = computation.next();
    if (state.done) return state.value;
    await setImmediate();
  }
}

export function runAtOnce<T>(computation: Pausable<T>): T {
  for (;;) {
    const state = computation.next();
    if (state.done) return state.value;
  }
}
