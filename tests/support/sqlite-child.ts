/** The other process in the SQLite tests. It does the jobs that it is sent. */
import { appendFileSync } from "node:fs";
import { createDetourAgent, stepInfo } from "detour-planner";
import { openSqlite } from "detour-planner/sqlite";
import { stubTool } from "detour-planner/testing";

const config = { configurable: { thread_id: "t" } };
const kept = [];
let proceed = () => {};

/** Runs `plan`, or resumes. Every call is logged beside the file; the one named `dieIn` or `waitIn` stops there. */
async function run({ path, plan, dieIn, waitIn, padding = 0 }) {
  const call = async (_args, toolConfig) => {
    const { stepId } = stepInfo(toolConfig);
    appendFileSync(`${path}.calls`, `${stepId}\n`);
    if (stepId === dieIn) process.kill(process.pid, "SIGKILL");
    if (stepId === waitIn) {
      process.send({ waiting: stepId });
      await new Promise((resolve) => {
        proceed = resolve;
      });
    }
    return stepId.padEnd(padding);
  };
  const tools = [stubTool("look", [call], { effect: "read" }), stubTool("pay", [call], { effect: "write" })];
  const { checkpointer } = openSqlite(path);
  const { report } = await createDetourAgent({ tools, checkpointer }).invoke(plan ? { plan } : null, config);
  return { report };
}

const jobs = {
  run,
  proceed: () => proceed(),
  async put({ path, key }) {
    const { store, close } = openSqlite(path);
    await store.put(["children"], key, { key });
    close();
    return {};
  },
  tryLock({ path }) {
    const release = openSqlite(path).checkpointer[Symbol.for("detour-planner.runLock")].tryLock("t", "r");
    kept.push(release);
    return { locked: release !== undefined };
  },
  beginWriting({ path }) {
    kept.push(openSqlite(path).checkpointer.db.exec("BEGIN IMMEDIATE"));
    return {};
  },
  /** File permissions do not bind root. */
  leaveRoot() {
    openSqlite(":memory:").close();
    if (process.getuid() === 0) process.setuid(65534);
    return {};
  },
};

process.on("message", async ({ job, ...fields }) => {
  try {
    const reply = await jobs[job](fields);
    if (reply) process.send(reply);
  } catch ({ name, message }) {
    process.send({ error: { name, message } });
  }
});
process.on("disconnect", () => process.exit());
process.send("ready");
