import { spawnSync } from "node:child_process";
import { existsSync, mkdtempSync, readFileSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { createDetourAgent } from "detour-planner";
import { connectMcp } from "detour-planner/mcp";
import { onTestFinished, vi } from "vitest";

export const supportFile = (name) => fileURLToPath(new URL(name, import.meta.url));
export const official = (name) =>
  supportFile(`../../node_modules/@modelcontextprotocol/server-${name}/dist/index.js`);

export function scratch() {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "detour-mcp-")));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** The configuration of a small server that follows `script`. */
export const small = (script, { args = [], ...more } = {}) => ({
  command: process.execPath,
  args: [supportFile("mcp-server.mjs"), JSON.stringify(script), ...args],
  ...more,
});

/** A file for a small server to note things in, and `seen(key)`, the values noted under a key. */
export function newLog() {
  const log = join(scratch(), "log");
  const lines = () => (existsSync(log) ? readFileSync(log, "utf8").split("\n").slice(0, -1) : []);
  return { log, seen: (key) => lines().flatMap((line) => JSON.parse(line)[key] ?? []) };
}

/** A connection that is closed with the test. */
export async function connected(config) {
  const mcp = await connectMcp(config);
  onTestFinished(mcp.close);
  const tool = (name) => mcp.tools.find((one) => one.name === name);
  const call = (name, args = {}, options = undefined) => tool(name).invoke(args, options);
  return { ...mcp, names: mcp.tools.map(({ name }) => name), tool, call };
}

/** Runs steps, given as `[tool, args]`, each as a goal of its own. */
export async function runSteps(tools, calls, options = {}) {
  const steps = calls.map(([tool, args = {}], n) => ({ id: `s${n}`, goal: `g${n}`, tool, args }));
  const agent = createDetourAgent({ tools, retry: { initialDelayMs: 1 }, ...options });
  const plan = { goals: steps.map(({ goal }) => ({ id: goal })), steps };
  return (await agent.invoke({ objective: "Use the tools", plan })).report;
}

export const eventually = (check) => vi.waitFor(check, { timeout: 30_000, interval: 20 });

/** One that has ended but was never reaped does not run. */
export function isRunning(pid) {
  if (process.platform !== "linux")
    return /^\s*[^Z\s]/.test(spawnSync("ps", ["-o", "stat=", "-p", pid]).stdout);
  try {
    return !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return false;
  }
}
