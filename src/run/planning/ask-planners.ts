import { Stop, UserError } from "../../core/errors.js";
import { type Planner, type Rejection, Unreadable } from "../../planner/seam.js";
import { diagnose } from "../../resilience/classify.js";
import { isControlFlow } from "../../resilience/control-flow.js";
import { withDeadline } from "../../resilience/deadline.js";
import type { Visit } from "../visit.js";

const ASKS = 3;

export type Judgement<T> = { accepted: T } | { reasons: string[] } | "nothing";

export interface Inquiry<T> {
  planners: readonly Planner[];
  ask(planner: Planner, rejected: readonly Rejection[]): unknown;
  judge(planner: Planner, proposal: unknown): Promise<Judgement<T>>;
  /** Told of a reply that could not be read as a proposal at all. */
  onUnreadable?(planner: Planner, reason: string): void;
  goal?: string;
}

/** A planner that fails costs the run a flag or a stop, and the next is asked. What ends the run is thrown on. */
function handleFailure(visit: Visit, planner: Planner, error: unknown, goal: string | undefined): void {
  visit.clock.check();
  if (error instanceof UserError || isControlFlow(error)) throw error;
  if (error instanceof Stop) {
    if (error.reason !== "modelError") throw error;
    visit.stop(error);
    visit.silent.add(planner);
  } else {
    const message = `The planner "${planner.name}" threw: ${diagnose(error, visit.setup.env.now()).message}`;
    visit.flag({ kind: "plannerError", message, goal });
  }
}

/** Asks each planner up to three times, showing it why its proposals were turned down. */
export async function askPlanners<T>(
  visit: Visit,
  inquiry: Inquiry<T>,
): Promise<{ accepted?: T; rejected: Rejection[] }> {
  const { env } = visit.setup;
  const rejected: Rejection[] = [];
  for (const planner of inquiry.planners.filter((one) => !visit.silent.has(one))) {
    for (let asks = 0; asks < ASKS; asks += 1) {
      visit.clock.check();
      let proposal: unknown;
      try {
        proposal = await withDeadline(() => inquiry.ask(planner, [...rejected]), Infinity, visit.signal, env);
      } catch (error) {
        if (error instanceof Unreadable) {
          rejected.push({ planner: planner.name, proposal: error.proposal, reasons: [error.message] });
          inquiry.onUnreadable?.(planner, error.message);
          continue;
        }
        handleFailure(visit, planner, error, inquiry.goal);
        break;
      }
      const judgement =
        proposal === undefined || proposal === null ? "nothing" : await inquiry.judge(planner, proposal);
      if (judgement === "nothing") break;
      if ("accepted" in judgement) return { accepted: judgement.accepted, rejected };
      rejected.push({ planner: planner.name, proposal, reasons: judgement.reasons });
    }
  }
  return { rejected };
}
