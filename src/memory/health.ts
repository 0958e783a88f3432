/** Failed attempts in a row after which a service gets one call at a time. */
const SUSPECT_AFTER = 10;
/** Different calls that must use up their retries, with no success between, before it counts as down. */
const DOWN_AFTER = 5;
/** How many of them must have had the service to themselves. */
const FAILED_PROBES = 2;
const FIRST_REST_MS = 5000;
const LONGEST_REST_MS = 60_000;
/** How long the probing call keeps its turn past the time of its retry, in case its run has ended. */
const TURN_SLACK_MS = 1000;
const MOST_SERVICES = 10_000;

/** While a service is down: when the next probe may go, and how long it rests for that. */
interface Rest {
  until: number;
  ms: number;
}

interface Breaker {
  failedAttempts: number;
  failedCalls: Set<string>;
  /** The call whose turn it is. `until` is Infinity while it is in flight. */
  probe?: { call: string; until: number };
  rest?: Rest;
  /** The call keys that have failed; only whether there is more than one matters. */
  keys: Set<string>;
  failedProbes: number;
  waiters: Map<string, () => void>;
  /** Waiting calls that have had no attempt, in order of arrival. */
  untried: Set<string>;
}

export type Admission =
  | { type: "go" }
  | { type: "down" }
  /** Ask again at `until`, or when `onChange` fires. */
  | { type: "wait"; until: number; onChange(wake: () => void): () => void };

export type Observation =
  | { type: "alive" }
  /** `source` tells apart the calls that count as separate evidence. `retryAt` is absent if it failed for good. */
  | { type: "outage"; source: string; key: string; retryAt?: number }
  | { type: "nothing" };

/**
 * A circuit breaker for each service, shared by an agent's runs. Calls to a suspect service wait for one
 * call's retries instead of failing, so a short blip costs no step. Only outages count against a service.
 */
export class ToolHealth {
  private readonly breakers = new Map<string, Breaker>();
  /** Hears that a service is down for any call, and for how long it now rests. */
  onDown?: (service: string, ms: number) => void;

  isDown(service: string, now: number): boolean {
    return now < (this.breakers.get(service)?.rest?.until ?? 0);
  }

  /** Takes another process's word that a service is down. */
  adopt(service: string, rest: Rest): void {
    const breaker = this.breakers.get(service) ?? this.add(service);
    if (breaker.rest && breaker.rest.until >= rest.until) return;
    Object.assign(breaker, { rest, failedAttempts: SUSPECT_AFTER, failedProbes: FAILED_PROBES });
    for (let n = 0; n < DOWN_AFTER; n += 1) {
      breaker.failedCalls.add(`elsewhere/${n}`);
      breaker.keys.add(`elsewhere/${n}`);
    }
    for (const wake of [...breaker.waiters.values()]) wake();
  }

  /** After "go", `observe` must follow. */
  admit(
    service: string,
    call: string,
    { key, first }: { key: string; first: boolean },
    now: number,
  ): Admission {
    const breaker = this.breakers.get(service);
    if (!breaker || breaker.failedAttempts < SUSPECT_AFTER) return { type: "go" };
    // One bad record, however often it is asked for, says nothing of the others.
    const other = breaker.keys.size === 1 && !breaker.keys.has(key);
    if (this.isDown(service, now) && !other) return { type: "down" };
    const { probe, waiters } = breaker;
    if (!probe || probe.call === call || probe.until <= now) {
      breaker.probe = { call, until: Infinity };
      breaker.untried.delete(call);
      return { type: "go" };
    }
    if (first) breaker.untried.add(call);
    const onChange = (wake: () => void): (() => void) => {
      // The probe may have ended between the answer and this call.
      if (breaker.probe !== probe) queueMicrotask(wake);
      else waiters.set(call, wake);
      return () => waiters.delete(call);
    };
    return { type: "wait", until: probe.until, onChange };
  }

  observe(service: string, call: string, seen: Observation, now: number): void {
    const breaker = this.breakers.get(service) ?? (seen.type === "outage" ? this.add(service) : undefined);
    if (!breaker) return;
    const probed = breaker.probe?.call === call;
    if (probed) breaker.probe = undefined;
    if (seen.type === "alive") {
      this.breakers.delete(service);
      breaker.probe = undefined;
    }
    if (seen.type === "outage") {
      breaker.failedAttempts += 1;
      if (breaker.keys.size < 2) breaker.keys.add(seen.key);
      if (seen.retryAt === undefined && breaker.failedCalls.size < DOWN_AFTER)
        breaker.failedCalls.add(seen.source);
      else if (probed && seen.retryAt !== undefined && !breaker.rest)
        breaker.probe = { call, until: seen.retryAt + TURN_SLACK_MS };
      if (probed && seen.retryAt === undefined) breaker.failedProbes += 1;
      const down = breaker.failedProbes >= FAILED_PROBES && breaker.failedCalls.size >= DOWN_AFTER;
      if (down && (probed || !breaker.rest)) {
        const ms = Math.min(LONGEST_REST_MS, breaker.rest ? breaker.rest.ms * 2 : FIRST_REST_MS);
        Object.assign(breaker, { rest: { until: now + ms, ms }, probe: undefined });
        if (breaker.keys.size > 1) this.onDown?.(service, ms);
      }
    }
    // Neighbours in a batch often fail for the same reason, so the next probe is the untried call that came last.
    const next = probed && !breaker.probe && seen.type === "outage" ? [...breaker.untried].at(-1) : undefined;
    if (next !== undefined && !breaker.rest && breaker.untried.delete(next)) {
      breaker.probe = { call: next, until: now + TURN_SLACK_MS };
    }
    for (const wake of [...breaker.waiters.values()]) wake();
  }

  private add(service: string): Breaker {
    const breaker: Breaker = {
      failedAttempts: 0,
      failedCalls: new Set(),
      keys: new Set(),
      failedProbes: 0,
      waiters: new Map(),
      untried: new Set(),
    };
    const [oldest] = this.breakers.keys();
    if (oldest !== undefined && this.breakers.size >= MOST_SERVICES)
      this.observe(oldest, "", { type: "alive" }, 0);
    this.breakers.set(service, breaker);
    return breaker;
  }
}
