import type { DetourAgentOptions, Effect, Goal, Step } from "detour-planner";
import { Dice } from "./world-dice.js";

const MISHAPS = ["busy", "missing", "badKey", "resetBefore", "resetAfter", "hang", "badResult"] as const;
export type Mishap = (typeof MISHAPS)[number];

export interface ToolSpec {
  name: string;
  effect?: Effect;
  cost: number;
  needs?: string;
  provides?: string;
  hasDefault: boolean;
  /** The odds that a call meets one of `mishaps`. */
  odds: number;
  mishaps: Mishap[];
}

/** `at` counts tool calls' starts and ends for an abort, and the checkpointer's writes for an outage. */
export interface Crash {
  kind: "abort" | "outage";
  at: number;
}

export interface Scenario {
  seed: number;
  tools: ToolSpec[];
  goals: Goal[];
  /** Absent if the route planner makes the plan. */
  steps?: Step[];
  /** The steps of a second turn, which the first asks for with `more`. */
  later: Step[];
  benefit?: number;
  ladder: ("route" | "random" | "hostile")[];
  limits: NonNullable<DetourAgentOptions["limits"]> & { maxDetours: number; concurrency: number };
  retries: number;
  crashes: Crash[];
  /** Two invocations resume after the last crash, the second this many milliseconds later. */
  race?: number;
}

const FACTS = ["f0", "f1", "f2"];
export const INPUT_FACTS = { start: "input" };

function toolOf(dice: Dice, at: number): ToolSpec {
  return {
    name: `t${at}`,
    effect: dice.pick(["read", "read", "read", "write", "write", "idempotent", undefined] as const),
    cost: dice.int(0, 4),
    needs: dice.maybe(0.7, dice.pick(["start", "start", ...FACTS])),
    provides: dice.maybe(0.8, dice.pick(FACTS)),
    hasDefault: dice.chance(0.25),
    odds: dice.pick([0, 0, 0, 0.3, 0.6, 1]),
    mishaps: dice.some(MISHAPS, 1, 2),
  };
}

/** A step that may wait for any of `earlier`. Its `tag` sets its calls apart from every other step's. */
export function stepOf(dice: Dice, id: string, goal: string, tool: string, earlier: readonly string[]): Step {
  const step: Step = { id, goal, tool, args: { tag: id, x: "{{facts.start}}" } };
  if (earlier.length === 0) return step;
  if (dice.chance(0.6)) step.args.x = `{{${dice.pick(earlier)}${dice.pick(["", ".value", ".value"])}}}`;
  if (dice.chance(0.15)) step.args.y = `with {{${dice.pick(earlier)}}}`;
  if (dice.chance(0.2)) step.after = [dice.pick(earlier)];
  if (dice.chance(0.2)) {
    step.forEach = `{{${dice.pick(earlier)}.list}}`;
    step.args.x = "{{item}}";
  }
  return step;
}

function stepsOf(dice: Dice, goals: readonly Goal[], tools: readonly ToolSpec[]): Step[] {
  const steps: Step[] = [];
  const owners = [
    ...dice.list(0, 5, () => dice.pick(goals)),
    ...dice.some(goals, goals.length, goals.length),
  ];
  for (const [at, goal] of owners.entries()) {
    const ids = steps.map(({ id }) => id);
    const step = stepOf(dice, `s${at}`, goal.id, dice.pick(tools).name, ids);
    // The result of a `forEach` step is an array, so it is read as one.
    const each = (text: string): string =>
      text.replace(/\{\{(\w+)\.(value|list)\}\}/g, (whole, id, field) =>
        steps.find((one) => one.id === id)?.forEach
          ? `{{${id}${field === "value" ? "[*].value" : ""}}}`
          : whole,
      );
    steps.push(JSON.parse(each(JSON.stringify(step))));
  }
  return steps;
}

export function scenarioOf(seed: number): Scenario {
  const dice = new Dice(seed);
  const tools = dice.list(3, 8, (at) => toolOf(dice, at));
  const routed = dice.chance(0.25);
  const goals = dice.list(
    1,
    4,
    (at): Goal => ({
      id: `g${at}`,
      wants: dice.maybe(routed ? 1 : 0, dice.pick(FACTS)),
      given: dice.maybe(routed ? 0.3 : 0, { start: `given${dice.int(0, 1)}` }),
      benefit: dice.maybe(0.2, dice.int(0, 20)),
      required: dice.maybe(0.1, true),
      default: dice.maybe(0.15, "default"),
    }),
  );
  const steps = routed ? undefined : stepsOf(dice, goals, tools);
  for (const goal of routed ? [] : goals) {
    const last = steps?.findLast((step) => step.goal === goal.id);
    goal.wants = dice.maybe(0.4, tools.find(({ name }) => name === last?.tool)?.provides);
  }
  const later = steps && dice.chance(0.2) ? steps.splice(dice.int(1, steps.length)) : [];
  const crashes = dice.chance(0.4)
    ? dice.list(
        1,
        2,
        (): Crash =>
          dice.chance(0.5) ? { kind: "abort", at: dice.int(1, 10) } : { kind: "outage", at: dice.int(1, 35) },
      )
    : [];
  return {
    seed,
    tools,
    goals,
    steps,
    later,
    benefit: dice.maybe(0.1, dice.int(0, 40)),
    ladder: dice.some(["route", "random", "hostile"] as const, 1, 3),
    limits: {
      maxDetours: dice.pick([0, 1, 2, 3, 3, 3]),
      concurrency: dice.pick([1, 2, 8]),
      maxSteps: dice.maybe(0.1, dice.int(0, 8)),
      maxCost: dice.maybe(0.1, dice.int(0, 20)),
      maxTurns: dice.maybe(0.2, dice.int(1, 3)),
      timeoutMs: dice.maybe(0.1, dice.int(1, 80)),
      toolTimeoutMs: 50,
    },
    retries: dice.int(0, 2),
    crashes,
    race: dice.maybe(crashes.length > 0 ? 0.3 : 0, dice.pick([0, 0, 1, 3, 8])),
  };
}
