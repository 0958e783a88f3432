import type { ReplyShape } from "./client.js";

const text = { type: "string" };

// Written by hand, not derived: a model is offered fewer fields than a plan has, in the order it should write them.
const steps = {
  type: "array",
  items: {
    type: "object",
    properties: {
      id: text,
      tool: text,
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

export const PLAN_SHAPE: ReplyShape = {
  name: "plan",
  description: "The tool calls that fulfil the request.",
  schema: {
    type: "object",
    properties: {
      steps,
      more: { type: "boolean" },
      goals: {
        type: "array",
        items: { type: "object", properties: { id: text, description: text }, required: ["id"] },
      },
      answer: text,
    },
    required: ["steps"],
  },
};

export const DETOUR_SHAPE: ReplyShape = {
  name: "detour",
  description: "The steps that replace the failed step and the rest of its goal's plan.",
  schema: {
    type: "object",
    properties: { why: text, steps, givesUp: text, more: { type: "boolean" } },
    required: ["why", "steps"],
  },
};
