import type { BaseMessage } from "@langchain/core/messages";
import { UserError } from "../../core/errors.js";
import type { Detour, Plan, Step } from "../../core/shapes.js";
import { type DetourRequest, hostOf, type Planner, type PlanRequest, Unreadable } from "../seam.js";
import { ModelClient, type ModelOption, type ReplyShape } from "./client.js";
import { detourPrompt, planPrompt } from "./prompts.js";
import { decodeNested, readReply } from "./reply.js";
import { detourShape, planShape } from "./schemas.js";
import { type Context, tidyDetour, tidyPlan } from "./tidy.js";

export const MODEL_PLANNER = "model";

/** Plans and detours with a chat model: the one given, or else the agent's. */
export function modelPlanner(model?: ModelOption): Planner {
  const own = model === undefined ? undefined : new ModelClient(model);

  async function ask(
    request: PlanRequest | DetourRequest,
    shape: ReplyShape,
    messages: (room: number | undefined) => BaseMessage[],
    shown: readonly Step[],
  ): Promise<[Record<string, unknown>, Context]> {
    const { model: agents, modelHost, redactor, ledger } = hostOf(request);
    const client = own ?? agents;
    if (!client)
      throw new UserError("modelPlanner() has no model. Pass it one, or give createDetourAgent a `model`.");
    const reply = await client.ask({ name: shape.name, shape, messages }, modelHost);
    const marks = shape.name === "plan" ? ["steps", "answer"] : ["steps", "why", "givesUp"];
    const read = readReply(reply, (value) => marks.some((key) => key in value));
    if ("problem" in read) throw new Unreadable(read.problem, reply.text);
    const newId = (at: number): string => `step${ledger.tasks.length + at + 1}`;
    return [decodeNested(read.value), { shown, tools: request.tools, redactor, newId }];
  }

  // The agent checks every proposal, so the casts promise nothing that goes unchecked.
  return {
    name: MODEL_PLANNER,
    async plan(request) {
      return tidyPlan(
        ...(await ask(
          request,
          planShape(request.tools),
          (room) => planPrompt(request, room),
          request.remaining,
        )),
      ) as Plan;
    },
    async detour(request) {
      const shown = [...request.failed, ...request.remaining];
      return tidyDetour(
        ...(await ask(request, detourShape(request.tools), (room) => detourPrompt(request, room), shown)),
      ) as Detour;
    },
  };
}
