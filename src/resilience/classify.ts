import type { Classification } from "../core/shapes.js";
import { describe } from "./classify/describe.js";
import { judge } from "./classify/judge.js";
import { type Link, toLink } from "./classify/link.js";
import { waitInFields, waitInText } from "./classify/wait.js";

/** A classification, with what the runtime needs besides. */
export interface Diagnosis extends Classification {
  /** For a person and a model. Not yet redacted. */
  message: string;
  /** `retryable` was stated by the thrower, not inferred. */
  stated: boolean;
  /** The key or quota failed, so no call of this tool can work. */
  refutesTool: boolean;
  /** A 503 or the like with no `Retry-After`, which a proxy may have sent after forwarding the request. */
  maybeForwarded: boolean;
}

/** Reads any thrown value: what kind of failure it is, whether to retry, and whether the call may have applied. */
export function classifyError(error: unknown): Classification {
  const { kind, retryable, mayHaveApplied, retryAfterMs } = diagnose(error, Date.now());
  return { kind, retryable, mayHaveApplied, ...(retryAfterMs === undefined ? {} : { retryAfterMs }) };
}

/** Whether a failure of this kind may pass by itself. */
export function isPassing(kind: Classification["kind"] | undefined): boolean {
  return kind === "transient" || kind === "rateLimited";
}

export function diagnose(error: unknown, now: number): Diagnosis {
  try {
    return diagnoseLink(toLink(error), now);
  } catch {
    // A hostile value must not turn a recorded failure into a crash.
    return diagnoseLink(toLink("An error that could not be read"), now);
  }
}

function diagnoseLink(link: Link, now: number): Diagnosis {
  const verdict = judge(link, now);
  const stated = link.retryable ?? verdict.retryable;
  const unread = verdict.kind === "unknown" && verdict.basis !== "stated";
  const kind = unread && stated === true ? "transient" : verdict.kind;
  const retryAfterMs = waitInFields(link, now) ?? waitInText(link);
  return {
    kind,
    retryable: stated ?? isPassing(kind),
    mayHaveApplied: verdict.outcome !== "turnedAway",
    ...(retryAfterMs === undefined ? {} : { retryAfterMs }),
    message: describe(link),
    stated: stated !== undefined,
    refutesTool: verdict.refutesTool === true,
    maybeForwarded: verdict.maybeForwarded === true,
  };
}
