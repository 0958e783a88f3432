import { readFileSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";

const names = z.array(z.string());

const ToolSchema = z.object({ name: z.string(), needs: names, provides: names, cost: z.number() });
export type ToolEntry = z.infer<typeof ToolSchema>;

const ScenarioSchema = z.object({ down: names, reachable: names, bestCost: z.number() });
export type Scenario = z.infer<typeof ScenarioSchema>;

const TaskSchema = z.object({
  id: z.string(),
  given: names,
  goals: names.min(1),
  bestCost: z.number().positive(),
  faults: z.array(ScenarioSchema),
});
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
      `Cannot read ${path} (${why}). Pass the folder that holds the bio.tools routes: tools.json and tasks.jsonl.`,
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
