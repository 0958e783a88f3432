import { type StructuredToolInterface, tool } from "@langchain/core/tools";
import { type Plan, withTraits } from "detour-planner";
import { z } from "zod";
import type { Task } from "./data.js";

// Either sign may be missing, so that a malformed reference stays malformed. A price such as $100 is text.
const REFERENCE = /(\$?)\b(var\d+(?:[.[][^$]*)?)(\$|$)/g;

/** Hands back its argument, so that the library resolves each part of the answer and reports it as a goal. */
export const ANSWER: StructuredToolInterface = withTraits(
  tool(({ value }) => value, {
    name: "answer",
    description: "One part of the answer.",
    schema: z.object({ value: z.unknown() }),
  }),
  { effect: "read", cost: 0 },
);

export function goalFor(task: Task, part: string): string {
  return `part-${Object.keys(task.result).indexOf(part)}`;
}

function translate<T>(value: T): T {
  const braced = (whole: string, open: string, inside: string, close: string): string =>
    open || close ? `${open && "{{"}${inside}${close && "}}"}` : whole;
  return JSON.parse(JSON.stringify(value), (_key, part) =>
    typeof part === "string" ? part.replace(REFERENCE, braced) : part,
  );
}

function idsIn(value: unknown): string[] {
  return JSON.stringify(value).match(/(?<=\$)var\d+/g) ?? [];
}

/** One goal for each part of the answer. A step belongs to the first part that needs it, or else to itself. */
export function planOf(task: Task): Plan {
  const owners = new Map<string, string>();
  const answers = Object.entries(task.result).map(([part, value]) => {
    const goal = goalFor(task, part);
    const needed = new Set(idsIn(value));
    for (const id of needed) {
      if (!owners.has(id)) owners.set(id, goal);
      for (const input of idsIn(task.steps.find((step) => step.id === id)?.args ?? {})) needed.add(input);
    }
    return { id: goal, goal, tool: ANSWER.name, args: { value: translate(value) } };
  });
  const steps = task.steps.map(({ id, tool, args }) => ({
    id,
    goal: owners.get(id) ?? id,
    tool,
    args: translate(args),
  }));
  return { steps: [...steps, ...answers] };
}
