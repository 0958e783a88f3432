import type { ToolInfo } from "../../core/toolbox.js";
import { MOST_DESCRIBED } from "./catalogue.js";
import type { ReplyShape } from "./client.js";
import type { Offers } from "./offers.js";

const text = { type: "string" };

// Written by hand, not derived: a model is offered fewer fields than a plan has, in the order it should write them.
function stepsOf(tools: readonly ToolInfo[]): Record<string, unknown> {
  // A server that enforces the schema then rules out invented tools. Providers cap the size of an enum.
  const tool = tools.length <= MOST_DESCRIBED ? { ...text, enum: tools.map(({ name }) => name) } : text;
  return {
    type: "array",
    items: {
      type: "object",
      properties: {
        id: text,
        tool,
        args: { type: "object", additionalProperties: true },
        effect: { type: "string", enum: ["read", "write"] },
        forEach: text,
        after: { type: "array", items: text },
        assumes: text,
        goal: text,
      },
      required: ["id", "tool", "args", "effect"],
    },
  };
}

export function planShape(tools: readonly ToolInfo[]): ReplyShape {
  const goal = { type: "object", properties: { id: text, description: text }, required: ["id"] };
  return {
    name: "plan",
    description: "The tool calls that fulfil the request.",
    schema: {
      type: "object",
      properties: {
        steps: stepsOf(tools),
        more: { type: "boolean" },
        goals: { type: "array", items: goal },
        answer: text,
      },
      required: ["steps"],
    },
  };
}

export function detourShape(tools: readonly ToolInfo[], offers: Offers): ReplyShape {
  const lists = Object.entries(offers).flatMap(([name, ids]) =>
    ids.length > 0 ? [[name, { type: "array", items: text }]] : [],
  );
  return {
    name: "detour",
    description: "The steps that replace the failed step and the rest of its goal's plan.",
    schema: {
      type: "object",
      properties: {
        why: text,
        steps: stepsOf(tools),
        givesUp: text,
        more: { type: "boolean" },
        ...Object.fromEntries(lists),
      },
      required: ["why", "steps"],
    },
  };
}
