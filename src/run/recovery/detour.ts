import { isRecord } from "../../core/json.js";
import type { DetourReport } from "../../core/report.js";
import { type Detour, type Failure, isWrite, type Step } from "../../core/shapes.js";
import { listProblems } from "../../core/validate.js";
import { failureOf, redactFailure } from "../../memory/failure-log.js";
import {
  type FailureRecord,
  type GoalState,
  isInDoubt,
  isUnfinished,
  isUnstarted,
} from "../../memory/task.js";
import { ownFailures, type Trouble, troubleOf, upstreamOf } from "../../memory/trouble.js";
import { BestEffort } from "../../planner/best-effort.js";
import { type AcceptedDetour, vetDetour } from "../../planner/checks/detour.js";
import {
  type BenefitOf,
  benefits,
  byBenefitPerCost,
  costOf,
  detourBudget,
  exceeds,
} from "../../planner/cost-gate.js";
import { supplierFor } from "../../planner/results.js";
import { type DetourRequest, HOST, type Planner } from "../../planner/seam.js";
import { askPlanners, type Judgement } from "../planning/ask-planners.js";
import { type CommonRequest, commonRequest } from "../planning/requests.js";
import { revise } from "../planning/revise.js";
import { traced, withStep } from "../trace.js";
import type { Visit } from "../visit.js";

interface Round {
  visit: Visit;
  common: CommonRequest;
  failures: Map<string, Failure>;
  benefitOf: BenefitOf;
}

interface Verdict {
  why: string;
  abandoned?: boolean;
  inDoubt?: boolean;
}

function remainingFor({ ledger }: Visit, { goal, lost }: Trouble): Step[] {
  const own = goal.agenda.filter(isUnstarted);
  const waiting = goal.agenda.filter(isUnfinished).flatMap((task) => ledger.waitersOf(task));
  const remaining = new Set([...own, ...waiting]);
  for (const task of lost) remaining.delete(task);
  return [...remaining].map(({ step }) => step);
}

/** A detour of no steps says that there is no way, unless it does something else or other steps will do. */
function isNoWay(visit: Visit, goal: GoalState, proposal: unknown): boolean {
  if (!isRecord(proposal) || !Array.isArray(proposal.steps) || proposal.steps.length > 0) return false;
  const lists = [proposal.undo, proposal.distrust].some((list) => Array.isArray(list) && list.length > 0);
  const settlesForLess =
    Boolean(proposal.givesUp) && goal.goal.wants === undefined && goal.finished.length > 0;
  return !lists && proposal.more !== true && !settlesForLess && supplierFor(visit, goal) === undefined;
}

/** Climbs the ladder for one goal. Returns nothing if a detour was taken. */
async function climb(round: Round, trouble: Trouble, failure: FailureRecord): Promise<Verdict | undefined> {
  const { visit } = round;
  const { goal } = trouble;
  const budget = detourBudget(goal, round.benefitOf, visit.setup.limits);
  const steps = { failed: trouble.lost.map(({ step }) => step), remaining: remainingFor(visit, trouble) };
  const request: Omit<DetourRequest, "rejected" | "failed" | "remaining"> = {
    ...round.common,
    goal: structuredClone(goal.goal),
    failure: round.failures.get(failure.id) as Failure,
    budget,
  };
  const report = (
    planner: Planner,
    outcome: DetourReport["outcome"],
    why: string,
    steps: Step[],
  ): DetourReport => ({
    goal: goal.goal.id,
    failure: failure.id,
    planner: planner.name,
    outcome,
    why,
    steps,
  });
  let cheapest = Infinity;
  let said = "";

  const judge = async (
    planner: Planner,
    proposal: unknown,
  ): Promise<Judgement<[Planner, AcceptedDetour, number]>> => {
    if (isNoWay(visit, goal, proposal)) {
      const { why, givesUp } = proposal as Detour;
      said = String(why ?? givesUp ?? "");
      return "nothing";
    }
    const vetted = await vetDetour(visit, trouble, proposal);
    if ("problems" in vetted) {
      visit.record({
        type: "proposal",
        detour: report(planner, "rejected", listProblems(vetted.problems), vetted.changed),
      });
      return { reasons: vetted.problems };
    }
    const cost = costOf(visit, vetted.added);
    if (budget === undefined || cost === 0 || !exceeds(cost, budget))
      return { accepted: [planner, vetted, cost] };
    cheapest = Math.min(cheapest, cost);
    const why = `Its new steps cost ${cost}, and the goal may spend ${Number(budget.toPrecision(12))} more on detours.`;
    visit.record({ type: "proposal", detour: report(planner, "tooCostly", why, vetted.changed) });
    return { reasons: [why] };
  };
  const { accepted } = await askPlanners(visit, {
    planners: visit.setup.ladder,
    goal: goal.goal.id,
    ask: (planner, rejected) => planner.detour?.({ ...request, ...structuredClone(steps), rejected }),
    onUnreadable: (planner, why) =>
      visit.record({ type: "proposal", detour: report(planner, "rejected", why, []) }),
    judge,
  });
  if (!accepted && cheapest < Infinity) {
    return {
      why: `the cheapest detour costs ${cheapest}, which is more than the goal is worth`,
      abandoned: true,
    };
  }
  if (!accepted) return { why: `no planner had a detour${said ? ` (${said})` : ""}` };

  const [planner, { revision, why, changed, losses }, cost] = accepted;
  revise(visit, {
    type: "detour",
    detour: report(planner, "taken", why, changed),
    revision,
    cost,
    partial: losses.length > 0,
  });
  for (const loss of losses) {
    const message = `The detour for "${failure.task.step.id}" gives something up: ${loss}`;
    visit.flag({ kind: "gaveUp", message, goal: goal.goal.id, step: failure.task.step.id });
  }
  return undefined;
}

/** Shows callbacks the climb as one run, with the failure as its input and the proposals as its output. */
function tracedClimb(round: Round, trouble: Trouble): Promise<Verdict | undefined> {
  const { config, ledger, redactor } = round.visit;
  const failure = trouble.failure as FailureRecord;
  const earlier = ledger.detours.length;
  return traced(
    withStep(config, { ...failure.task.step, goal: trouble.goal.goal.id }),
    {
      name: "detour",
      inputs: () => ({ failure: redactFailure(failureOf(failure), redactor) }),
      outputs: (verdict) => redactor.value({ detours: ledger.detours.slice(earlier), noWay: verdict?.why }),
    },
    (inner) => {
      const common = { ...round.common, [HOST]: round.visit.hostUnder(inner) };
      return climb({ ...round, common }, trouble, failure);
    },
  );
}

/** Why the goal may not detour at all. */
function barred(
  { setup, ledger }: Visit,
  anyStopped: boolean,
  { goal, lost, failure }: Trouble,
  doomed: BestEffort["doomed"],
): Verdict | undefined {
  // The goal that such an input belongs to may not have had its turn yet.
  const source = ledger.current.get(goal.resultStep ?? "");
  const own = [...goal.agenda.filter(isUnfinished), ...(source ? [source] : [])];
  const inputs = anyStopped ? [...own, ...upstreamOf(ledger, own)] : [];
  const causes = [
    ...lost.map((task) => (task.cause ?? doomed.get(task))?.task),
    ...inputs.filter(({ failure: one }) => one),
  ];
  if (goal.inDoubt || causes.some((task) => task && isWrite(task.effect) && isInDoubt(task))) {
    return { why: "a write may have happened, so no detour is safe", inDoubt: true };
  }
  if (causes.some((task) => task?.failure?.fault.kind === "denied")) return { why: "the call was denied" };
  if (goal.abandoned) return { why: "the goal was abandoned" };
  if (!failure) return { why: "a step that it needs was left out of the plan" };
  if (goal.detours < setup.limits.maxDetours) return undefined;
  return { why: `it has taken ${goal.detours} detours, which is limits.maxDetours` };
}

async function mendAll(visit: Visit, log: readonly Failure[]): Promise<void> {
  const { ledger } = visit;
  const common = commonRequest(visit, log);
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
  const detoured = new Set<GoalState>();
  let abandoned = false;

  for (const goal of queue) {
    const trouble =
      goal.verdict === undefined && !detoured.has(goal) && troubleOf(ledger, goal, effort.doomed);
    if (!trouble) continue;
    const readers = goal.agenda.filter(isUnfinished).flatMap((task) => ledger.waitersOf(task));
    const verdict = barred(visit, anyStopped, trouble, effort.doomed) ?? (await tracedClimb(round, trouble));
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
