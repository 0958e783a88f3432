/** Runs that grow with one number. Tools answer at once, so all of the time is the library's. */
import { type StructuredToolInterface, tool } from "@langchain/core/tools";
import {
  type DetourAgentOptions,
  type DetourInput,
  ToolFailure,
  type Traits,
  withTraits,
} from "detour-planner";
import { z } from "zod";

export interface Workload {
  options: DetourAgentOptions;
  input: DetourInput;
  /** What the report must say, for the run to count. */
  expected: { steps: number; detours: number };
}

export const times = <T>(count: number, make: (at: number) => T): T[] =>
  Array.from({ length: count }, (_, at) => make(at));

function reader(name: string, run: (n: number) => unknown, traits: Traits = {}): StructuredToolInterface {
  const schema = z.object({ n: z.number() });
  return withTraits(
    tool(({ n }) => run(n), { name, description: name, schema }),
    { effect: "read", ...traits },
  );
}

const record = (n: number): object => ({ next: n + 1, text: `record ${n} `.padEnd(1000, "lorem ipsum ") });

function planOf(steps: number, argument: (at: number) => unknown): Workload {
  return {
    options: { tools: [reader("get", record)] },
    input: {
      plan: { steps: times(steps, (at) => ({ id: `s${at}`, tool: "get", args: { n: argument(at) } })) },
    },
    expected: { steps, detours: 0 },
  };
}

/** Each goal's first step fails, and route search finds it a second. */
function batch(steps: number): Workload {
  const gone = (): never => {
    throw new ToolFailure("No such record", { kind: "notFound" });
  };
  const goals = times(steps / 2, (n) => ({ id: `g${n}`, wants: "record", given: { n } }));
  const tools = [
    reader("cache", gone, { provides: "record" }),
    reader("get", record, { provides: "record", cost: 2 }),
  ];
  return { options: { tools }, input: { goals }, expected: { steps, detours: goals.length } };
}

export const WORKLOADS = {
  chain: (steps: number): Workload => planOf(steps, (at) => (at === 0 ? 0 : `{{s${at - 1}.next}}`)),
  "fan-out": (steps: number): Workload => planOf(steps, (at) => (at === 0 ? 0 : "{{s0.next}}")),
  "batch of goals with a detour each": batch,
};
