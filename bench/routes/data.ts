import { z } from "zod";
import { readDataSet } from "../data-set.js";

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

export function loadDataSet(folder: string): DataSet {
  return readDataSet(
    folder,
    { tool: ToolSchema, task: TaskSchema },
    "the bio.tools routes: tools.json and tasks.jsonl",
  );
}
