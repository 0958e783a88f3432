import { createDetourAgent, UserError } from "detour-planner";
import { stubTool } from "detour-planner/testing";
import type { DataSet, Task, ToolEntry } from "./data.js";
import { ANSWER, planOf } from "./translate.js";

const FATAL = ["unknown-tool", "dangling-reference", "duplicate-id", "malformed-reference"];
const MISMATCHES = ["unknown-argument", "missing-argument", "undeclared-output"];

export interface Validation {
  defects: { defect: string; plans: number; caught: number }[];
  sound: number;
  soundRefused: number;
  wrong: string[];
}

/** Whether the plan is refused before any call, by tools whose schemas show the `enforced` mismatches. */
async function isRefused(task: Task, entries: readonly ToolEntry[], enforced: string[]): Promise<boolean> {
  const each = (fields: object): object => Object.fromEntries(Object.keys(fields).map((name) => [name, {}]));
  const tools = entries
    .filter(({ set }) => set === task.set)
    .map(({ name, inputs, outputs }) => {
      const required = Object.keys(inputs).filter((input) => inputs[input]?.required);
      const schema = {
        type: "object",
        properties: each(inputs),
        required: enforced.includes("missing-argument") ? required : [],
        additionalProperties: !enforced.includes("unknown-argument"),
      };
      const closed = { type: "object", properties: each(outputs), additionalProperties: false };
      return stubTool(name, [{}], {
        schema,
        output: enforced.includes("undeclared-output") ? closed : undefined,
      });
    });
  try {
    await createDetourAgent({ tools: [...tools, ANSWER] }).invoke({ plan: planOf(task) });
    return false;
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    return tools.every(({ calls }) => calls.length === 0);
  }
}

/** Tries one defect at a time, so that a plan refused for another reason does not count as a catch. */
export async function validate({ tasks, tools }: DataSet): Promise<Validation> {
  const result: Validation = { defects: [], sound: 0, soundRefused: 0, wrong: [] };
  for (const defect of [...FATAL, ...MISMATCHES]) {
    const fatal = FATAL.includes(defect);
    const flawed = tasks.filter(({ defects, runnable }) => defects.includes(defect) && (fatal || runnable));
    let caught = 0;
    for (const task of flawed) {
      if (await isRefused(task, tools, [defect])) caught += 1;
      else if (fatal) result.wrong.push(`${task.id}: a plan with the defect ${defect} was run`);
    }
    result.defects.push({ defect, plans: flawed.length, caught });
  }
  for (const task of tasks.filter(({ defects }) => defects.length === 0)) {
    result.sound += 1;
    if (!(await isRefused(task, tools, MISMATCHES))) continue;
    result.soundRefused += 1;
    result.wrong.push(`${task.id}: a sound plan was refused`);
  }
  return result;
}
