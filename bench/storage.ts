/** Measures the closed SQLite file after runs of several shapes. */
import { mkdtempSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { createDetourAgent, type Planner, type Step, ToolFailure } from "detour-planner";
import { openSqlite } from "detour-planner/sqlite";
import { stubTool } from "detour-planner/testing";

export interface Shape {
  name: string;
  /** Steps in a goal. Each waits for the one before it. Default: all in one goal. */
  goalSize?: number;
  /** Each goal waits for the one before it, so that failures come one at a time. */
  serial?: boolean;
  /** Each step takes the whole result of the one before it as an argument. */
  passes?: boolean;
  writes?: boolean;
  /** One step in twenty fails, and its detour restates the rest of its goal. */
  detours?: boolean;
}

export const SHAPES: Shape[] = [
  { name: "a chain of reads" },
  { name: "a chain of writes", writes: true },
  { name: "a chain that passes each result on", passes: true },
  { name: "writes that pass each result on", writes: true, passes: true },
  { name: "a goal for each step", goalSize: 1 },
  { name: "detours, goals of 20 side by side", detours: true, goalSize: 20 },
  { name: "detours, goals of 20 in turn", detours: true, goalSize: 20, serial: true },
  { name: "detours, a goal for each step, in turn", detours: true, goalSize: 1, serial: true },
  { name: "detours, one goal", detours: true },
  { name: "detours, one goal of writes that pass results on", detours: true, writes: true, passes: true },
];

const MB = 1_000_000;
export const MAX_GROWTH = 12;
export const maxBytes = ({ detours }: Shape): number => (detours ? 20 : 8) * MB;

const RESULT_BYTES = 1024;
const DETOUR_EVERY = 20;

function stepsOf({ goalSize = Infinity, serial, passes, detours }: Shape, count: number): Step[] {
  return Array.from({ length: count }, (_, n) => {
    const waits = n > 0 && (serial || n % goalSize > 0);
    return {
      id: `s${n}`,
      goal: `g${Math.floor(n / goalSize)}`,
      tool: detours && n % DETOUR_EVERY === DETOUR_EVERY / 2 ? "broken" : "work",
      args: waits && passes ? { n, input: `{{s${n - 1}}}` } : { n },
      ...(waits && !passes && { after: [`s${n - 1}`] }),
    };
  });
}

const restating: Planner = {
  name: "restating",
  detour: ({ goal, failed, remaining }) => ({
    steps: [
      ...failed.map((step) => ({ ...step, tool: "work" })),
      ...remaining.filter((step) => step.goal === goal.id),
    ],
  }),
};

/** Runs `count` steps to the end and returns the size of the closed file. */
export async function storedBytes(shape: Shape, count: number): Promise<number> {
  const folder = mkdtempSync(join(tmpdir(), "detour-storage-"));
  const path = join(folder, "runs.db");
  const { checkpointer, close } = openSqlite(path);
  try {
    const effect = shape.writes ? "write" : "read";
    const gone = new ToolFailure("Gone", { kind: "notFound", mayHaveApplied: false });
    const tools = [
      stubTool("work", [({ n }) => `result ${n} `.padEnd(RESULT_BYTES, "lorem ipsum ")], { effect }),
      stubTool("broken", [gone], { effect }),
    ];
    const steps = stepsOf(shape, count);
    const goals = [...new Set(steps.map(({ goal }) => goal))].map((id) => ({ id }));
    const agent = createDetourAgent({
      tools,
      checkpointer,
      planners: [restating],
      limits: { maxDetours: count },
    });
    const { report } = await agent.invoke({ plan: { goals, steps } }, { configurable: { thread_id: "t" } });
    if (
      report.status !== "completed" ||
      report.detours.length !== (shape.detours ? count / DETOUR_EVERY : 0)
    ) {
      throw new Error(`"${shape.name}" ended ${report.status} after ${report.detours.length} detours.`);
    }
    close();
    return statSync(path).size;
  } finally {
    close();
    rmSync(folder, { recursive: true, force: true });
  }
}

async function main(): Promise<void> {
  console.log("| shape | 100 steps, MB | 1,000 steps, MB | growth | target |\n|---|---|---|---|---|");
  for (const shape of SHAPES) {
    const [small, large] = [await storedBytes(shape, 100), await storedBytes(shape, 1000)];
    const met = large <= maxBytes(shape) && (shape.detours || large <= MAX_GROWTH * small);
    const figures = [(small / MB).toFixed(2), (large / MB).toFixed(2), (large / small).toFixed(1)];
    console.log(`| ${[shape.name, ...figures, met ? "met" : "missed"].join(" | ")} |`);
    if (!met) process.exitCode = 1;
  }
}

if (import.meta.url === pathToFileURL(process.argv[1] ?? "").href) await main();
