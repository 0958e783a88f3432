import { createDetourAgent } from "detour-planner";
import { stubTool } from "detour-planner/testing";

export const http = (status, headers = {}, message = `Request failed with status code ${status}`) =>
  Object.assign(new Error(message), { status, headers });
export const refused = () => Object.assign(new Error("connect ECONNREFUSED"), { code: "ECONNREFUSED" });
export const reset = () => Object.assign(new Error("socket hang up"), { code: "ECONNRESET" });

export const reader = (name, script, traits = {}) => stubTool(name, script, { effect: "read", ...traits });
export const writer = (name, script, traits = {}) => stubTool(name, script, { effect: "write", ...traits });

export const step = (id, tool, args = {}, more = {}) => ({ id, tool, args, ...more });

/** An agent whose retries do not wait. */
export const agentOf = (options) =>
  createDetourAgent({ ...options, retry: { initialDelayMs: 0, ...options.retry } });

export async function run(options, input, config = undefined) {
  const { report } = await agentOf(options).invoke(input, config);
  return report;
}

export const runSteps = (options, steps, goals = undefined) => run(options, { plan: { goals, steps } });

/** A planner that gives these detours in turn, then none, and keeps the requests. */
export function detours(...replies) {
  const requests = [];
  return {
    name: "scripted",
    requests,
    detour(request) {
      const reply = replies[requests.push(request) - 1];
      return typeof reply === "function" ? reply(request) : reply;
    },
  };
}

export const statuses = (items) => items.map(({ id, status }) => `${id} ${status}`);
export const kinds = (report) => report.anomalies.map(({ kind }) => kind);
export const outcomes = (report) => report.detours.map(({ outcome }) => outcome);
export const argsOf = (stub) => stub.calls.map(({ args }) => args);
export const thread = (id = "t") => ({ configurable: { thread_id: id } });

/** A promise that the test resolves by hand. */
export function gate() {
  let open;
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return { open, opened };
}

export async function collect(stream) {
  const chunks = [];
  for await (const chunk of await stream) chunks.push(chunk);
  return chunks;
}
