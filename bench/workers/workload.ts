import type { DetourInput } from "detour-planner";

export const TOOL_WAIT_MS = 100;
export const RESULT_BYTES = 200;
export const TOOLS = { quote: "read", payment: "write", receipt: "write" } as const;

export interface Usage {
  heap: number;
  rss: number;
  cpuMs: number;
}

/** One read and two writes, each of which needs the one before. */
export function inputFor(order: string): DetourInput {
  const names = Object.keys(TOOLS);
  const steps = names.map((tool, n) => ({
    id: tool,
    tool,
    args: { order: n ? `{{${names[n - 1]}.order}}` : order },
  }));
  return { plan: { steps } };
}

/** What a part of the benchmark found. */
export interface Finding {
  lines: string[];
  targets: { name: string; met: boolean }[];
}
