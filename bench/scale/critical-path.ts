import { setTimeout } from "node:timers/promises";
import { tool } from "@langchain/core/tools";
import { withTraits } from "detour-planner";
import { z } from "zod";
import { between } from "../chaos/dice.js";
import { type Comparison, elapsed, inTurn } from "./compare.js";
import { complete } from "./steps.js";
import { times } from "./workloads.js";

/** A step that takes `ms`, after the earlier steps with these indexes. */
type Timed = { ms: number; after: number[] };

const chains = (...lengths: number[][]): Timed[] =>
  lengths.flatMap((chain, row) =>
    chain.map((ms, at) => ({ ms, after: at === 0 ? [] : [row * chain.length + at - 1] })),
  );

const GRAPHS: Record<string, Timed[]> = {
  // In waves, each would wait for another chain's slow step.
  "three chains, each slow at another step": chains([300, 20, 20], [20, 300, 20], [20, 20, 300]),
  "40 steps of 10 to 200 ms with random edges": times(40, (at) => ({
    ms: between(10, 200, "ms", at),
    after:
      at < 4
        ? []
        : times(between(1, 2, "edges", at), (edge) => between(Math.max(0, at - 10), at - 1, at, edge)),
  })),
};

function criticalPath(graph: readonly Timed[]): number {
  const ends: number[] = [];
  for (const { ms, after } of graph) ends.push(ms + Math.max(0, ...after.map((at) => ends[at] ?? 0)));
  return Math.max(...ends);
}

const schema = z.object({ ms: z.number() });
const wait = withTraits(
  tool(({ ms }) => setTimeout(ms, "done"), { name: "wait", description: "Waits.", schema }),
  { effect: "read" },
);

export async function compareWithCriticalPath(rounds: number): Promise<Comparison[]> {
  const found: Comparison[] = [];
  for (const [name, graph] of Object.entries(GRAPHS)) {
    const steps = graph.map(({ ms, after }, at) => ({
      id: `s${at}`,
      tool: "wait",
      args: { ms },
      after: after.map((input) => `s${input}`),
    }));
    const workload = {
      options: { tools: [wait] },
      input: { plan: { steps } },
      expected: { steps: steps.length, detours: 0 },
    };
    const pair = await inTurn(
      rounds,
      () => criticalPath(graph),
      () => elapsed(() => complete(workload)),
    );
    found.push({ work: `A run against its critical path, ${name}`, unit: "ms", most: 1.1, ...pair });
  }
  return found;
}
