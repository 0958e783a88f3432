import type { Fault } from "../core/fault.js";
import type { Span } from "../core/report.js";
import type { CallId, Entry } from "./entries.js";
import type { Ledger } from "./ledger.js";

/** A stretch of a run's time, on the clock. */
export interface Stretch extends Pick<Span, "kind" | "ms" | "name"> {
  from: number;
  call?: CallId;
  fault?: Fault;
}

const between = (from: number, to: number): Pick<Stretch, "from" | "ms"> => ({ from, ms: to - from });

/** The stretches that an entry ends or announces. It is read before the entry is applied. */
export function stretchesOf(ledger: Ledger, entry: Entry): Stretch[] {
  if (!("at" in entry) || entry.at === undefined) return [];
  const { at } = entry;
  switch (entry.type) {
    case "modelCall":
      return [{ kind: "model", name: entry.name, ...between(at - (entry.ms ?? 0), at) }];
    case "resumed":
      return [{ kind: "pause", ...between(ledger.pause?.time ?? at, at) }];
    case "result":
    case "fault": {
      // A call that was refused, reused or settled made no attempt.
      if (ledger.call(entry).state !== "started") return [];
      const call = { task: entry.task, element: entry.element };
      const attempt: Stretch = { kind: "attempt", call, ...between(at - entry.ms, at) };
      if (entry.type === "result") return [attempt];
      const failed = { ...attempt, fault: entry.fault };
      return entry.retryAt === undefined
        ? [failed]
        : [failed, { kind: "wait", call, ...between(at, entry.retryAt) }];
    }
    default:
      return [];
  }
}
