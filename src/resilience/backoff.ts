import type { RetryPolicy } from "../core/settings.js";

/**
 * How long to wait after failed attempt number `attempt` (from 1), or undefined if the retries are used up
 * or the server asks for a longer wait than the policy allows.
 */
export function retryDelay(
  policy: RetryPolicy,
  attempt: number,
  retryAfterMs: number | undefined,
  random: number,
): number | undefined {
  if (attempt > policy.retries) return undefined;
  if (retryAfterMs !== undefined && retryAfterMs > policy.maxDelayMs) return undefined;
  const ceiling = Math.min(policy.maxDelayMs, policy.initialDelayMs * 2 ** Math.min(attempt - 1, 50));
  const jittered = Math.round((ceiling * (1 + random)) / 2);
  return Math.max(jittered, retryAfterMs ?? 0);
}
