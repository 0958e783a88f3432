import { inspect } from "node:util";
import { TOOLSETS, type ToolsetName } from "./cost/tools.js";
import { type Client, shopTools } from "./faults/tools.js";
import {
  type Agent,
  type Ended,
  type Runtime,
  type Settings,
  type ToolSpec,
  thrown,
} from "./runtimes/runtime.js";

/** One run, as plain data that can be sent to another process. */
export interface Job {
  url: string;
  /** Functions in the runtime's process, or a client of the server's tools. */
  tools: ToolsetName | Client;
  settings: Settings;
  /** With none, the saved run is resumed. */
  objective?: string;
  /** A text to look for in all that the caller gets back. */
  lookFor?: string;
}

export interface Outcome extends Omit<Ended, "handed"> {
  /** Each tool call, as `callText` writes it, in the order made. */
  calls: string[];
  found: boolean;
  ms: number;
}

export function callText(tool: string, args: unknown): string {
  return `${tool}(${JSON.stringify(args)})`;
}

const WHOLE = { depth: 12, maxArrayLength: null, maxStringLength: null };

/** Runs jobs one at a time. As in an application, an agent is made once, and making it is not timed. */
export function performer(runtime: Runtime): (job: Job, signal: AbortSignal) => Promise<Outcome> {
  const agents = new Map<string, Agent>();
  let calls: string[] = [];
  const logged = (spec: ToolSpec): ToolSpec => ({
    ...spec,
    run(args, signal) {
      calls.push(callText(spec.name, args));
      return spec.run(args, signal);
    },
  });

  return async ({ url, tools, settings, objective, lookFor }, signal) => {
    const key = JSON.stringify([url, tools, settings]);
    const specs = typeof tools === "string" ? TOOLSETS[tools] : shopTools(url, tools);
    const agent =
      agents.get(key) ?? (await runtime({ ...settings, baseURL: `${url}/v1`, tools: specs.map(logged) }));
    agents.set(key, agent);
    calls = [];
    const began = performance.now();
    const running = objective === undefined ? agent.resume(signal) : agent.run(objective, signal);
    const { ending, answer, handed } = await running.catch(
      (error): Ended => ({ ending: thrown(error), handed: error }),
    );
    const ms = performance.now() - began;
    const found = lookFor !== undefined && inspect([answer, handed], WHOLE).includes(lookFor);
    return { ending, answer, calls, found, ms };
  };
}
