import { z } from "zod";
import { readDataSet } from "../data-set.js";

const values = z.record(z.string(), z.unknown());

const ToolSchema = z.object({
  set: z.string(),
  name: z.string(),
  description: z.string().default(""),
  inputs: z.record(z.string(), z.object({ required: z.boolean().optional() })),
  outputs: values,
});
export type ToolEntry = z.infer<typeof ToolSchema>;

const StepSchema = z.object({ id: z.string(), tool: z.string(), args: values });
const common = { id: z.string(), set: z.string(), result: values, defects: z.array(z.string()) };

const RunnableSchema = z.object({
  ...common,
  runnable: z.literal(true),
  steps: z.array(
    StepSchema.extend({
      expectedArgs: values,
      returns: z.unknown(),
      ifDown: z.object({ skipped: z.array(z.string()), lostResults: z.array(z.string()) }),
    }),
  ),
  expectedResult: values,
  depth: z.number(),
});
export type RunnableTask = z.infer<typeof RunnableSchema>;

const TaskSchema = z.discriminatedUnion("runnable", [
  RunnableSchema,
  z.object({ ...common, runnable: z.literal(false), steps: z.array(StepSchema) }),
]);
export type Task = z.infer<typeof TaskSchema>;

export interface DataSet {
  tools: ToolEntry[];
  tasks: Task[];
}

export function loadDataSet(folder: string): DataSet {
  return readDataSet(folder, { tool: ToolSchema, task: TaskSchema }, "NESTFUL's tools.json and tasks.jsonl");
}
