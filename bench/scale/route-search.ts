import { tool } from "@langchain/core/tools";
import { createDetourAgent, type Planner, routePlanner, withTraits } from "detour-planner";
import { z } from "zod";
import { between } from "../chaos/dice.js";
import { type Comparison, inTurn } from "./compare.js";
import { times } from "./workloads.js";

interface Catalogue {
  tools: { needs: string[]; provides: string; cost: number }[];
  known: string[];
  wants: string;
}

const LAYERS = 10;

const CATALOGUES: Record<string, (size: number) => Catalogue> = {
  "ten layers": (size) => {
    const width = size / LAYERS / 5;
    const tools = times(size, (at) => ({
      needs: times(
        between(1, 2, "needs", at),
        (need) => `f${at % LAYERS}_${between(0, width - 1, at, need)}`,
      ),
      provides: `f${(at % LAYERS) + 1}_${Math.floor(at / LAYERS) % width}`,
      cost: between(1, 100, "cost", at),
    }));
    return { tools, known: times(width, (at) => `f0_${at}`), wants: `f${LAYERS}_0` };
  },
  "one long route with short cuts": (size) => ({
    tools: times(size, (at) => ({
      needs: [`f${at >> 1}`],
      provides: `f${(at >> 1) + 1 + (at % 2)}`,
      cost: between(1, 9, "cost", at),
    })),
    known: ["f0"],
    wants: `f${size / 2}`,
  }),
  "all provide the same fact": (size) => ({
    tools: times(size, (at) => ({ needs: ["query"], provides: "answer", cost: between(1, 999, "cost", at) })),
    known: ["query"],
    wants: "answer",
  }),
};

const schema = z.object({});

/** Returns a measure of the time that `routePlanner` takes for its plan, which is then not run. */
function searchIn({ tools, known, wants }: Catalogue): () => Promise<number> {
  const route = routePlanner();
  let ms = Number.NaN;
  const timed: Planner = {
    name: route.name,
    async plan(request) {
      const began = performance.now();
      const plan = await route.plan?.(request);
      ms = plan?.steps.length ? performance.now() - began : Number.NaN;
      return undefined;
    },
  };
  const agent = createDetourAgent({
    tools: tools.map((traits, at) =>
      withTraits(
        tool(() => at, { name: `t${at}`, description: "", schema }),
        { effect: "read", ...traits },
      ),
    ),
    planners: [timed],
  });
  return async () => {
    await agent.invoke({
      goals: [{ id: "goal", wants }],
      facts: Object.fromEntries(known.map((fact) => [fact, 1])),
    });
    if (Number.isNaN(ms)) throw new Error(`No route to "${wants}" was found among ${tools.length} tools.`);
    return ms;
  };
}

export async function compareRouteSearch(rounds: number): Promise<Comparison[]> {
  const found: Comparison[] = [];
  for (const [name, make] of Object.entries(CATALOGUES)) {
    // A search takes milliseconds, so it needs more rounds for a steady median.
    const pair = await inTurn(5 * rounds, searchIn(make(500)), searchIn(make(5000)));
    found.push({ work: `Route search in 5,000 tools against 500, ${name}`, unit: "ms", most: 15, ...pair });
  }
  return found;
}
