import { readFileSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";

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

/** The folder does not hold the data set. */
export class DataError extends Error {}

function read<T>(folder: string, file: string, entry: z.ZodType<T>, parse: (text: string) => unknown): T[] {
  const path = join(folder, file);
  try {
    return z
      .array(entry)
      .min(1)
      .parse(parse(readFileSync(path, "utf8")));
  } catch (error) {
    const [issue] = error instanceof z.ZodError ? error.issues : [];
    const why = issue ? `at [${issue.path.join(".")}]: ${issue.message}` : (error as Error).message;
    throw new DataError(
      `Cannot read ${path} (${why}). Pass the folder that holds NESTFUL's tools.json and tasks.jsonl.`,
    );
  }
}

export function loadDataSet(folder: string): DataSet {
  const lines = (text: string): unknown[] =>
    text.split("\n").flatMap((line) => (line.trim() ? [JSON.parse(line)] : []));
  return {
    tools: read(folder, "tools.json", ToolSchema, JSON.parse),
    tasks: read(folder, "tasks.jsonl", TaskSchema, lines),
  };
}
