import { type Detour, type DetourRequest, type Planner, routePlanner, type Step } from "detour-planner";
import type { Dice } from "./world-dice.js";
import { type Scenario, stepOf } from "./world-scenario.js";

function asStep({ id, goal, tool, args, after, forEach }: Step): Step {
  return { id, goal, tool, args, after, forEach };
}

/** Gives each failed step another tool and keeps the rest, as a sensible model would. */
function swap(dice: Dice, { failed, remaining, goal, tools }: DetourRequest): Step[] {
  return [
    ...failed.map((step) => ({ ...asStep(step), goal: goal.id, tool: dice.pick(tools).name })),
    ...remaining.filter((step) => step.goal === goal.id),
  ];
}

/** Tries what the rules forbid: repeats, changes to finished steps, and other goals' ids and calls. */
function hostile(dice: Dice, request: DetourRequest, newId: () => string): Detour {
  const { goal, failed, remaining, completed, failures, tools } = request;
  const seen = [...failed, ...remaining, ...completed].map(asStep);
  const ids = seen.map(({ id }) => id);
  const steps = dice.chance(0.7) ? swap(dice, request) : [];
  const insert = (step: Step): unknown => steps.splice(dice.int(0, steps.length), 0, step);
  const change = (fields: Partial<Step>): unknown => {
    const at = dice.int(0, steps.length - 1);
    return steps[at] && steps.splice(at, 1, { ...steps[at], ...fields });
  };
  const { tool, args } = dice.pick(failures);
  const tricks = [
    () => insert({ id: newId(), goal: goal.id, tool, args }),
    () => insert({ ...dice.pick(seen), id: newId(), goal: goal.id }),
    () => insert(dice.pick(seen)),
    () => insert({ ...dice.pick(seen), tool: dice.pick(tools).name }),
    () => insert(stepOf(dice, newId(), goal.id, dice.pick(tools).name, ids)),
    () => insert(stepOf(dice, dice.pick(ids), goal.id, dice.pick(tools).name, [])),
    () => change({ tool, args }),
    () => change({ id: newId() }),
    () => change({ after: [dice.pick(ids)] }),
    () => change({ forEach: undefined, args: { tag: newId() } }),
    () => steps.splice(dice.int(0, steps.length), 1),
    () => steps.reverse(),
  ];
  for (const trick of dice.some(tricks, 1, 3)) trick();
  if (dice.chance(0.03)) throw new Error("The planner broke");
  if (dice.chance(0.03)) return dice.pick(["text", { steps: 1 }, { steps: [null] }]) as unknown as Detour;
  return {
    steps,
    givesUp: dice.maybe(0.1, "some of it"),
    leaves: dice.maybe(0.15, [dice.pick(failed).id]),
    more: dice.maybe(0.05, true),
  };
}

/** The scenario's ladder, and a planner for its later turns. `onAsk` hears of each request for a detour. */
export function plannersOf(scenario: Scenario, dice: Dice, onAsk: (goal: string) => void): Planner[] {
  let count = 0;
  const newId = (): string => `d${count++}`;
  const rungs: Record<Scenario["ladder"][number], Planner["detour"]> = {
    route: routePlanner().detour,
    random: (request) => ({ steps: swap(dice, request) }),
    hostile: (request) => hostile(dice, request, newId),
  };
  const later: Planner = {
    name: "later",
    plan: ({ completed, failures, rejected }) => {
      if (!scenario.steps) return undefined;
      const done = completed.length > 0 ? asStep(dice.pick(completed)) : undefined;
      const ran = [...completed.map(({ id }) => id), ...failures.map(({ step }) => step)];
      const steps = rejected.length > 1 ? [] : scenario.later.filter(({ id }) => !ran.includes(id));
      const repeats = done && rejected.length === 0 && scenario.ladder.includes("hostile");
      return { steps: repeats ? [{ ...done, id: newId() }, ...steps] : steps };
    },
  };
  const ladder = scenario.ladder.map(
    (name): Planner => ({
      name: `${name} rung`,
      detour: (request) => {
        onAsk(request.goal.id);
        return rungs[name]?.(request);
      },
    }),
  );
  return [...ladder, later];
}
