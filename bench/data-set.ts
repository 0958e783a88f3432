import { readFileSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";

/** The folder does not hold the data set. */
export class DataError extends Error {}

const lines = (text: string): unknown[] =>
  text.split("\n").flatMap((line) => (line.trim() ? [JSON.parse(line)] : []));

/** Reads a folder's tools.json and tasks.jsonl. `holds` tells the user what the folder should hold. */
export function readDataSet<Tool, Task>(
  folder: string,
  schemas: { tool: z.ZodType<Tool>; task: z.ZodType<Task> },
  holds: string,
): { tools: Tool[]; tasks: Task[] } {
  function read<T>(file: string, entry: z.ZodType<T>, parse: (text: string) => unknown): T[] {
    const path = join(folder, file);
    try {
      return z
        .array(entry)
        .min(1)
        .parse(parse(readFileSync(path, "utf8")));
    } catch (error) {
      const [issue] = error instanceof z.ZodError ? error.issues : [];
      const why = issue ? `at [${issue.path.join(".")}]: ${issue.message}` : (error as Error).message;
      throw new DataError(`Cannot read ${path} (${why}). Pass the folder that holds ${holds}.`);
    }
  }
  return {
    tools: read("tools.json", schemas.tool, JSON.parse),
    tasks: read("tasks.jsonl", schemas.task, lines),
  };
}
