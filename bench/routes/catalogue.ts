import { type StructuredToolInterface, tool } from "@langchain/core/tools";
import { createDetourAgent, type DetourAgentOptions, type Report, withTraits } from "detour-planner";
import type { Task, ToolEntry } from "./data.js";
import { type Outage, World } from "./world.js";

export interface Run {
  world: World;
  report: Report;
}

/** The data set's tools as LangChain tools. They are built once, so runs must take turns. */
export class Catalogue {
  private readonly tools: StructuredToolInterface[];
  private world = new World([]);

  constructor(entries: readonly ToolEntry[]) {
    this.tools = entries.map((entry) => this.toolOf(entry));
  }

  /** Each run has a fresh agent, so that none learns of an outage from an earlier one. */
  async run({ given, goals }: Task, options: DetourAgentOptions, outage?: Outage): Promise<Run> {
    const world = new World(given, outage);
    this.world = world;
    const agent = createDetourAgent({ tools: this.tools, retry: { initialDelayMs: 0 }, ...options });
    const { report } = await agent.invoke({
      facts: world.facts,
      goals: goals.map((type) => ({ id: type, wants: type })),
    });
    return { world, report };
  }

  private toolOf(entry: ToolEntry): StructuredToolInterface {
    const { name, needs, provides, cost } = entry;
    const properties = Object.fromEntries(needs.map((type) => [type, { type: "string" as const }]));
    const schema = { type: "object" as const, properties, required: needs, additionalProperties: false };
    const call = (args: unknown): unknown => this.world.call(entry, args as Record<string, unknown>);
    return withTraits(tool(call, { name, description: name, schema }), {
      effect: "read",
      cost,
      provides: Object.fromEntries(provides.map((type) => [type, type])),
      check: (result: Record<string, unknown>) => !Object.values(result).includes(null) || "A type is null",
    });
  }
}
