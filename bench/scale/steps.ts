import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { createDetourAgent, type DetourAgentOptions } from "detour-planner";
import { type Comparison, elapsed, inTurn } from "./compare.js";
import { WORKLOADS, type Workload } from "./workloads.js";

setFlagsFromString("--expose-gc");
const collectGarbage: () => void = runInNewContext("gc");

function liveMegabytes(): number {
  collectGarbage();
  return process.memoryUsage().heapUsed / 1e6;
}

export async function complete(
  { options, input, expected }: Workload,
  more: DetourAgentOptions = {},
): Promise<void> {
  const { report } = await createDetourAgent({ ...options, ...more }).invoke(input);
  const { status, steps, detours } = report;
  if (status === "completed" && steps.length === expected.steps && detours.length === expected.detours)
    return;
  throw new Error(`A run ended ${status} with ${steps.length} steps and ${detours.length} detours.`);
}

function timeOf(workload: Workload): Promise<number> {
  // Otherwise a small run would pay for the garbage of the large one before it.
  collectGarbage();
  return elapsed(() => complete(workload));
}

/** What the run holds when `verify` is called: its plan, its results and its report. */
async function memoryOf(make: () => Workload): Promise<number> {
  const before = liveMegabytes();
  let during = 0;
  const verify = (): undefined => {
    during = liveMegabytes();
  };
  await complete(make(), { verify });
  // What the run before left behind, such as compiled code, is freed meanwhile and would hide some of this one.
  return during - Math.min(before, liveMegabytes());
}

export async function compareSteps(rounds: number, progress: (line: string) => void): Promise<Comparison[]> {
  const found: Comparison[] = [];
  for (const [name, make] of Object.entries(WORKLOADS)) {
    progress(name);
    const time = await inTurn(
      rounds,
      () => timeOf(make(1000)),
      () => timeOf(make(10_000)),
    );
    const memory = await inTurn(
      rounds,
      () => memoryOf(() => make(1000)),
      () => memoryOf(() => make(10_000)),
    );
    const work = `10,000 steps against 1,000, ${name}`;
    found.push(
      { work: `${work}: time`, unit: "ms", most: 12, ...time },
      { work: `${work}: memory`, unit: "MB", most: 12, ...memory },
    );
  }
  return found;
}
