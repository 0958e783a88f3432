import type { BaseMessage } from "@langchain/core/messages";
import { z } from "zod";
import { UserError } from "../core/errors.js";
import type { JsonObject } from "../core/json.js";
import { GoalSchema, PlanSchema } from "../core/shapes.js";
import { toJson } from "../core/to-json.js";
import { parseUserValue } from "../core/validate.js";
import { replay } from "../memory/apply.js";
import type { RunInput } from "../memory/entries.js";
import { duplicates } from "../planner/checks/specs.js";
import { textOf } from "../planner/model/message.js";
import { vetUserPlan } from "./planning/plan.js";
import type { Setup } from "./setup.js";

/** The input fields, apart from `messages`. Studio builds its form from their descriptions. */
export const InputFields = z.object({
  objective: z.string().optional().describe("What the run should achieve, in words."),
  goals: z.array(GoalSchema).optional().describe("The goals. One that `wants` a fact needs no model."),
  facts: z.record(z.string(), z.unknown()).optional().describe("What is known at the start, by name."),
  plan: PlanSchema.optional().describe("Run this plan instead of asking a planner for one."),
  benefit: z
    .number()
    .nonnegative()
    .optional()
    .describe("What the run is worth, shared among the goals that have no benefit of their own."),
});

export const INPUT_KEYS = InputFields.keyof().options;

/** Checks the shape of an input, and copies it as JSON. `messages` give the objective if it has none. */
export function readInput(fields: Record<string, unknown>, messages: readonly BaseMessage[]): RunInput {
  const given = INPUT_KEYS.flatMap((key) =>
    fields[key] === null || fields[key] === undefined ? [] : [[key, fields[key]]],
  );
  const copy = toJson(parseUserValue(InputFields, Object.fromEntries(given), "The input is not valid"));
  if ("problem" in copy) throw new UserError(`The input ${copy.problem}. Pass plain JSON.`);
  const { objective, goals = [], facts = {}, plan, benefit } = copy.value as z.infer<typeof InputFields>;
  const [twice] = duplicates(
    goals.map(({ id }) => id),
    "goal",
  );
  if (twice) throw new UserError(`The input is not valid: goals: ${twice}`);

  const last = messages.findLast(({ type }) => type === "human");
  const words = objective?.trim() ? objective : last && textOf(last);
  const attached = Array.isArray(last?.content) && last.content.some(({ type }) => type !== "text");
  if (
    !words?.trim() &&
    !attached &&
    (words !== undefined || objective !== undefined || (!plan && goals.length === 0))
  ) {
    throw new UserError(
      "The objective is empty. Say what the run should achieve in `objective` or `messages`, or pass only `goals` or a `plan`.",
    );
  }
  return { objective: words ?? "", goals, facts: facts as JsonObject, plan, benefit };
}

const WAYS = "Give createDetourAgent a `model` or a planner";

/** Throws a `UserError` unless the agent can plan the input, or run its plan. */
export async function checkRunnable(input: RunInput, { toolbox, plansFreely }: Setup): Promise<void> {
  if (!input.plan) {
    const vague = input.goals.find(({ wants }) => wants === undefined);
    if (plansFreely || (input.goals.length > 0 && !vague)) return;
    throw new UserError(
      vague
        ? `Nothing can plan the goal "${vague.id}". Say which fact it \`wants\`, or pass a \`plan\`. ${WAYS} to plan from words.`
        : `Nothing can plan this objective. ${WAYS}, or pass a \`plan\`, or \`goals\` that each say which fact it \`wants\`.`,
    );
  }
  const { revision } = await vetUserPlan({ ledger: replay([{ type: "begin", input }]), toolbox });
  if (revision.more && !plansFreely)
    throw new UserError(`The plan has \`more\`, but nothing can plan on. ${WAYS}, or drop \`more\`.`);
}
