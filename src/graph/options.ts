import type { StructuredToolInterface } from "@langchain/core/tools";
import { isInteropZodObject } from "@langchain/core/utils/types";
import type { BaseCheckpointSaver, BaseStore } from "@langchain/langgraph";
import { z } from "zod";
import type { Env } from "../core/env.js";
import { isRecord } from "../core/json.js";
import { callback, LimitsSchema, RetrySchema } from "../core/settings.js";
import { createToolbox } from "../core/toolbox.js";
import { TraitsSchema } from "../core/traits.js";
import type { UserSchema } from "../core/user-schema.js";
import { parseUserValue } from "../core/validate.js";
import { FIND_TOOLS, findTools, MOST_DESCRIBED } from "../planner/model/catalogue.js";
import { ModelClient, type ModelOption } from "../planner/model/client.js";
import { modelPlanner } from "../planner/model/planner.js";
import { THINK } from "../planner/model/think.js";
import { routePlanner } from "../planner/route/planner.js";
import type { Planner } from "../planner/seam.js";
import type { Classify } from "../resilience/faults.js";
import type { Setup } from "../run/setup.js";

const withMethod = <T>(method: string, wanted: string): z.ZodCustom<T, T> =>
  z.custom<T>((value) => isRecord(value) && typeof value[method] === "function", `expected ${wanted}`);

function isPlanner(value: unknown): boolean {
  if (!isRecord(value) || typeof value.name !== "string") return false;
  const methods = [value.plan, value.detour].filter((method) => method !== undefined);
  return methods.length > 0 && methods.every((method) => typeof method === "function");
}

const OptionsSchema = z.strictObject({
  tools: z.custom<readonly StructuredToolInterface[]>(Array.isArray, "expected an array of LangChain tools"),
  model: z.custom<ModelOption>().optional(),
  planners: z
    .array(
      z.custom<Planner>(isPlanner, "expected a planner such as routePlanner(): { name, plan?, detour? }"),
    )
    .readonly()
    .optional(),
  systemPrompt: z.string().optional(),
  contextSchema: z.custom<UserSchema>(isInteropZodObject, "expected a zod object").optional(),
  checkpointer: withMethod<BaseCheckpointSaver>(
    "putWrites",
    "a checkpointer such as new MemorySaver()",
  ).optional(),
  store: withMethod<BaseStore>("batch", "a store such as new InMemoryStore()").optional(),
  defaultTraits: TraitsSchema.optional(),
  classify: callback<Classify>().optional(),
  retry: RetrySchema.prefault({}),
  limits: LimitsSchema.prefault({}),
});

/** The options of `createDetourAgent`. */
export type DetourAgentOptions = z.input<typeof OptionsSchema>;
export type Options = z.output<typeof OptionsSchema>;

export function parseOptions(options: unknown): Options {
  return parseUserValue(OptionsSchema, options, "createDetourAgent");
}

export function setupOf(options: Options, env: Env): Setup {
  const { planners, systemPrompt, classify, retry, limits } = options;
  const toolbox = createToolbox(options.tools, options.defaultTraits);
  const model = options.model === undefined ? undefined : new ModelClient(options.model);
  if (model && !toolbox.has(THINK.info.name)) toolbox.set(THINK.info.name, THINK);
  if (model && toolbox.size > MOST_DESCRIBED && !toolbox.has(FIND_TOOLS)) {
    toolbox.set(FIND_TOOLS, findTools([...toolbox.values()].map(({ info }) => info)));
  }

  const route = routePlanner();
  const builtIn = [route, ...(model ? [modelPlanner()] : [])];
  // `planners` replaces the rungs of the ladder. The built-in planners still make any plan that they do not.
  const own = (planners ?? []).filter(({ plan }) => plan);
  const forPlans = [...own, ...builtIn.filter(({ name }) => !own.some((planner) => planner.name === name))];
  return {
    toolbox,
    model,
    planners: forPlans,
    ladder: (planners ?? builtIn).filter(({ detour }) => detour),
    plansFreely: forPlans.some(({ name }) => name !== route.name),
    systemPrompt,
    classify,
    retry,
    limits,
    env,
  };
}
