import { setMaxListeners } from "node:events";
import { Stop } from "../core/errors.js";
import type { Ledger } from "../memory/ledger.js";
import type { Setup } from "./setup.js";

/** Keeps the run's time during one visit, and ends the visit's work when that is up or the caller aborts. */
export class RunClock {
  private readonly controller = new AbortController();
  /** Fires with the caller's reason, or with a `Stop`. */
  readonly signal: AbortSignal = this.controller.signal;
  private readonly cancelTimer: () => void;
  private since: number;

  constructor(
    private readonly ledger: Ledger,
    private readonly setup: Setup,
    private readonly caller: AbortSignal | undefined,
  ) {
    setMaxListeners(0, this.signal);
    this.since = setup.env.now();
    this.cancelTimer = setup.env.after(Math.max(0, setup.limits.timeoutMs - ledger.usage.ms), this.timeUp);
    if (caller?.aborted) this.callerAborted();
    caller?.addEventListener("abort", this.callerAborted);
  }

  private readonly callerAborted = (): void => this.controller.abort(this.caller?.reason);

  private readonly timeUp = (): void =>
    this.cancel(new Stop("timeout", `The run reached limits.timeoutMs (${this.setup.limits.timeoutMs}).`));

  /** Time that nodes have spent on the run. Pauses do not count. */
  get elapsed(): number {
    return this.ledger.usage.ms + this.setup.env.now() - this.since;
  }

  /** The time since the last lap, which the caller is to record. */
  lap(): number {
    const before = this.since;
    this.since = this.setup.env.now();
    return this.since - before;
  }

  /** Throws the caller's abort, or the `Stop` for a run whose time is up. */
  check(): void {
    // A busy event loop can hold the timer back.
    if (this.elapsed >= this.setup.limits.timeoutMs) this.timeUp();
    this.signal.throwIfAborted();
  }

  /** Ends the work that is under way. */
  cancel(stop: Stop): void {
    this.controller.abort(stop);
  }

  release(): void {
    this.cancelTimer();
    this.caller?.removeEventListener("abort", this.callerAborted);
  }
}
