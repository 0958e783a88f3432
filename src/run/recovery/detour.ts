import type { Failure } from "../../core/shapes.js";
import { type GoalState, isUnfinished } from "../../memory/task.js";
import { ownFailures, troubleOf } from "../../memory/trouble.js";
import { BestEffort } from "../../planner/best-effort.js";
import { benefits, byBenefitPerCost } from "../../planner/cost-gate.js";
import { commonRequest } from "../planning/requests.js";
import type { Visit } from "../visit.js";
import { barred } from "./barred.js";
import { climb } from "./ladder.js";

async function mendAll(visit: Visit, log: readonly Failure[]): Promise<void> {
  const { ledger } = visit;
  const common = commonRequest(visit, log, "detour");
  const round = {
    visit,
    common,
    failures: new Map(common.failures.map((one) => [one.id, one])),
    benefitOf: benefits(ledger),
  };
  const effort = new BestEffort(visit);
  const goals = [...ledger.goals.values()].sort((a, b) => a.rank - b.rank);
  for (const goal of goals.filter(({ verdict }) => verdict !== undefined)) effort.giveUp(goal);
  // Goals whose own step failed go first; what they mend or lose decides whether the others need a detour.
  const queue = [...goals.filter((goal) => ownFailures(goal).length > 0), ...goals];
  const anyStopped = goals.some(({ inDoubt, denied }) => inDoubt || denied);
  const standing = { doomed: effort.doomed, anyStopped, maxDetours: visit.setup.limits.maxDetours };
  const detoured = new Set<GoalState>();
  let abandoned = false;

  for (const goal of queue) {
    const trouble =
      goal.verdict === undefined && !detoured.has(goal) && troubleOf(ledger, goal, effort.doomed);
    if (!trouble) continue;
    const readers = goal.agenda.filter(isUnfinished).flatMap((task) => ledger.waitersOf(task));
    const verdict = barred(ledger, trouble, standing) ?? (await climb(round, trouble));
    if (verdict) {
      visit.record({ type: "verdict", goal: goal.goal.id, ...verdict });
      abandoned ||= verdict.abandoned === true;
      for (const other of effort.giveUp(goal)) queue.push(other);
    } else {
      detoured.add(goal);
      for (const { step } of readers) queue.push(ledger.goal(step.goal));
    }
  }
  if (abandoned) visit.record({ type: "reorder", goals: byBenefitPerCost(visit, round.benefitOf) });
}

/** Finds a detour for every goal that cannot go on, or sends it to best effort. */
export async function detour(visit: Visit, log: readonly Failure[]): Promise<void> {
  if (!visit.ledger.halted) await visit.untilStop(() => mendAll(visit, log));
}
