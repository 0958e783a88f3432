import { isRecord } from "../../core/json.js";
import type { DetourReport } from "../../core/report.js";
import type { Detour, Failure, Step } from "../../core/shapes.js";
import { listProblems } from "../../core/validate.js";
import type { Verdict } from "../../memory/entries.js";
import { failureOf, redactFailure } from "../../memory/failure-log.js";
import { type FailureRecord, type GoalState, isUnfinished, isUnstarted } from "../../memory/task.js";
import type { Trouble } from "../../memory/trouble.js";
import { type AcceptedDetour, vetDetour } from "../../planner/checks/detour.js";
import { type BenefitOf, costOf, detourBudget, exceeds } from "../../planner/cost-gate.js";
import { supplierFor } from "../../planner/results.js";
import { HOST, type Planner } from "../../planner/seam.js";
import { askPlanners, type Judgement } from "../planning/ask-planners.js";
import { hostUnder } from "../planning/host.js";
import type { CommonRequest } from "../planning/requests.js";
import { revise } from "../planning/revise.js";
import { traced, withStep } from "../trace.js";
import type { Visit } from "../visit.js";

/** What the climbs of one visit share. */
export interface Round {
  visit: Visit;
  common: CommonRequest;
  failures: Map<string, Failure>;
  benefitOf: BenefitOf;
}

interface Chosen extends AcceptedDetour {
  planner: Planner;
  cost: number;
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

/** One goal's way up the ladder of planners, until one has a detour that passes the checks and the cost gate. */
class Climb {
  private readonly visit: Visit;
  private readonly goal: GoalState;
  private readonly budget: number | undefined;
  /** Of the detours that the cost gate turned down. */
  private cheapest = Infinity;
  /** The words of the last planner that said that there is no way. */
  private said = "";

  constructor(
    private readonly round: Round,
    private readonly trouble: Trouble,
    private readonly failure: FailureRecord,
  ) {
    this.visit = round.visit;
    this.goal = trouble.goal;
    this.budget = detourBudget(trouble.goal, round.benefitOf, round.visit.setup.limits);
  }

  async run(): Promise<Verdict | undefined> {
    const chosen = await this.ask();
    if (!chosen) return this.verdict();
    this.take(chosen);
    return undefined;
  }

  private async ask(): Promise<Chosen | undefined> {
    const { visit, round, trouble, goal, budget } = this;
    const steps = { failed: trouble.lost.map(({ step }) => step), remaining: remainingFor(visit, trouble) };
    const failure = round.failures.get(this.failure.id) as Failure;
    const request = { ...round.common, goal: structuredClone(goal.goal), failure, budget };
    const { accepted } = await askPlanners(visit, {
      planners: visit.setup.ladder,
      goal: goal.goal.id,
      ask: (planner, rejected) => planner.detour?.({ ...request, ...structuredClone(steps), rejected }),
      judge: (planner, proposal) => this.judge(planner, proposal),
      onUnreadable: (planner, why) => this.turnDown(planner, "rejected", why, []),
    });
    return accepted;
  }

  private async judge(planner: Planner, proposal: unknown): Promise<Judgement<Chosen>> {
    const { visit, budget } = this;
    if (isNoWay(visit, this.goal, proposal)) {
      const { why, givesUp } = proposal as Detour;
      this.said = String(why ?? givesUp ?? "");
      return "nothing";
    }
    const vetted = await vetDetour(visit, this.trouble, proposal);
    if ("problems" in vetted) {
      this.turnDown(planner, "rejected", listProblems(vetted.problems), vetted.changed);
      return { reasons: vetted.problems };
    }
    const cost = costOf(visit, vetted.added);
    if (budget === undefined || cost === 0 || !exceeds(cost, budget))
      return { accepted: { ...vetted, planner, cost } };
    this.cheapest = Math.min(this.cheapest, cost);
    const why = `Its new steps cost ${cost}, and the goal may spend ${Number(budget.toPrecision(12))} more on detours.`;
    this.turnDown(planner, "tooCostly", why, vetted.changed);
    return { reasons: [why] };
  }

  private take({ planner, revision, why, changed, losses, cost }: Chosen): void {
    const detour = this.report(planner, "taken", why, changed);
    revise(this.visit, { type: "detour", detour, revision, cost, partial: losses.length > 0 });
    const step = this.failure.task.step.id;
    for (const loss of losses) {
      const message = `The detour for "${step}" gives something up: ${loss}`;
      this.visit.flag({ kind: "gaveUp", message, goal: detour.goal, step });
    }
  }

  private verdict(): Verdict {
    const { cheapest, said } = this;
    if (cheapest === Infinity) return { why: `no planner had a detour${said ? ` (${said})` : ""}` };
    return {
      why: `the cheapest detour costs ${cheapest}, which is more than the goal is worth`,
      abandoned: true,
    };
  }

  private turnDown(planner: Planner, outcome: "rejected" | "tooCostly", why: string, steps: Step[]): void {
    this.visit.record({ type: "proposal", detour: this.report(planner, outcome, why, steps) });
  }

  private report(
    planner: Planner,
    outcome: DetourReport["outcome"],
    why: string,
    steps: Step[],
  ): DetourReport {
    return { goal: this.goal.goal.id, failure: this.failure.id, planner: planner.name, outcome, why, steps };
  }
}

/**
 * Takes a detour for one goal, or returns why there is none. Callbacks see this as one run, with the failure as
 * its input and the proposals as its output.
 */
export function climb(round: Round, trouble: Trouble): Promise<Verdict | undefined> {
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
      const common = { ...round.common, [HOST]: hostUnder(round.visit, inner) };
      return new Climb({ ...round, common }, trouble, failure).run();
    },
  );
}
