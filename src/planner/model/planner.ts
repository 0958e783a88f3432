import type { BaseMessage } from "@langchain/core/messages";
import { UserError } from "../../core/errors.js";
import type { Detour, Plan, Step } from "../../core/shapes.js";
import { type DetourRequest, hostOf, type Planner, type PlanRequest, Unreadable } from "../seam.js";
import { RESULT_CUT } from "./answer.js";
import { ModelClient, type ModelOption, type ReplyShape } from "./client.js";
import { offersFor } from "./offers.js";
import { detourPrompt, planPrompt } from "./prompts.js";
import { decodeNested, readReply } from "./reply.js";
import { detourShape, planShape } from "./schemas.js";
import { type Context, holdsCall, tidyDetour, tidyPlan } from "./tidy.js";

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
    const decoded = decodeNested(read.value);
    const { answer: _answer, ...rest } = decoded;
    const stepless = rest.steps === undefined || (Array.isArray(rest.steps) && rest.steps.length === 0);
    // A tool call written as text reads as a wrapper around its arguments, and these may be named "answer".
    const wrapped =
      !("steps" in rest) &&
      "value" in
        readReply(reply, (value) => !("answer" in value) && holdsCall(value) && value.name !== shape.name);
    if (stepless && (holdsCall(rest) || wrapped)) {
      throw new Unreadable(
        'Tool calls go in the top-level "steps", each with "id", "tool" and "args".',
        reply.text,
      );
    }
    const newId = (at: number): string => `step${ledger.tasks.length + at + 1}`;
    const finished = (id: string): Step | undefined =>
      ledger.current.get(id)?.result ? ledger.current.get(id)?.step : undefined;
    return [decoded, { shown, tools: request.tools, redactor, newId, finished }];
  }

  // The agent checks every proposal, so the casts promise nothing that goes unchecked.
  return {
    name: "model",
    async plan(request) {
      let cut = false;
      const prompt = (room: number | undefined): BaseMessage[] =>
        planPrompt(request, room, (some) => {
          cut = some;
        });
      const plan = tidyPlan(
        ...(await ask(request, planShape(request.tools), prompt, request.remaining)),
      ) as Plan;
      if (cut && plan.answer !== undefined && plan.steps.length === 0) hostOf(request).flag(RESULT_CUT);
      return plan;
    },
    async detour(request) {
      const host = hostOf(request);
      const hint = await host.memory?.hint(host, request.failure);
      const offers = offersFor(request);
      const prompt = (room: number | undefined): BaseMessage[] => detourPrompt(request, room, offers, hint);
      const shown = [...request.failed, ...request.remaining];
      return tidyDetour(...(await ask(request, detourShape(request.tools, offers), prompt, shown))) as Detour;
    },
  };
}
