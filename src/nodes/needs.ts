import { z } from "zod";
import type { Ledger } from "../memory/ledger.js";
import { hasTrouble } from "../memory/trouble.js";

export const NeedsSchema = z.enum(["plan", "work", "detour", "bestEffort", "report", "nothing"]);
export type Needs = z.infer<typeof NeedsSchema>;

/** What an unfinished run needs next. This is the loop's one decision: `graph/routing.ts` only maps it to a node. */
export function needsOf(ledger: Ledger): Needs {
  if (ledger.halted) return "report";
  if ([...ledger.goals.values()].some(({ verdict }) => verdict !== undefined)) return "bestEffort";
  if (hasTrouble(ledger)) return "detour";
  if (!ledger.drained) return "work";
  if (ledger.planning === "open" || ledger.slips.length > 0) return "plan";
  return ledger.tasks.some(({ status }) => status === "pending" || status === "running") ? "work" : "report";
}
