/** A worker process. Its tools note each call in a file, and misbehave as its first argument says. */
import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { setTimeout as pause } from "node:timers/promises";
import { startWorker } from "detour-planner/postgres";
import { stubTool } from "detour-planner/testing";

const { log, fault, company = 1, ...options } = JSON.parse(process.argv[2]);
const note = (line) => appendFileSync(log, `${line}\n`);
const noted = (line) => existsSync(log) && readFileSync(log, "utf8").split("\n").includes(line);

const ACTS = {
  kill: () => process.kill(process.pid, "SIGKILL"),
  freeze: () => process.kill(process.pid, "SIGSTOP"),
  block: () => {
    while (!noted("go")) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20);
  },
  wait: async () => {
    while (!noted("go")) await pause(20);
  },
};

async function at(moment) {
  if (fault?.at !== moment) return;
  note(fault.act);
  await ACTS[fault.act]();
}

async function pay({ n }) {
  await at(`before ${n}`);
  note(`pay ${n}`);
  await at(`after ${n}`);
  return "paid";
}

let runs = 0;
/** It waits until its worker has begun `company` runs. */
async function poison() {
  while (runs < company) await pause(20);
  note("poison");
  ACTS.kill();
}

async function innocent() {
  note("innocent");
  await at("innocent");
  return "fine";
}

const tools = [
  stubTool("pay", [pay], {
    effect: "write",
    confirm: ({ n }) => ({ applied: noted(`pay ${n}`), result: "paid" }),
  }),
  stubTool("look", [() => note("look") ?? "seen"], {
    effect: "read",
    approval: () => at("before look").then(() => false),
  }),
  stubTool("poison", [poison], { effect: "read" }),
  stubTool("innocent", [innocent], { effect: "read" }),
];
const guardrail = { name: "slow", execute: () => at("guard").then(() => ({ tripwireTriggered: false })) };
startWorker({
  ...options,
  agent: { tools, retry: { initialDelayMs: 0 }, guardrails: { input: [guardrail] } },
  onEvent({ type }) {
    if (type === "running") runs += 1;
    process.send(type);
  },
});
