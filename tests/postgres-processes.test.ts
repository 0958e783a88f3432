import { fork } from "node:child_process";
import { once } from "node:events";
import { appendFileSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { build } from "../bench/chaos/build.js";
import { hasPostgres, sql, usePostgres } from "./support/postgres.js";
import { chain, eventually, siteOn } from "./support/queue.js";
import { statuses } from "./support/scenario.js";
import { linesOf, newFolder, removeFolder, tempFile } from "./support/sqlite.js";

const postgres = usePostgres();
const built = newFolder();
let program;
beforeAll(() => {
  if (hasPostgres) program = build(built, new URL("./support/postgres-child.ts", import.meta.url));
});
afterAll(() => removeFolder(built));

async function fleet() {
  const site = await siteOn(postgres);
  const log = tempFile("calls");
  return {
    ...site,
    lines: () => linesOf(log),
    go: () => appendFileSync(log, "go\n"),
    crashes: async () =>
      (await sql(site.url, "SELECT crashes FROM detour.runs")).map(({ crashes }) => crashes),
    start(options = {}) {
      const settings = JSON.stringify({ url: site.url, log, leaseMs: 1500, ...options });
      const child = fork(program, [settings], { execArgv: [] });
      const events = [];
      const exited = once(child, "exit");
      child.on("message", (type) => events.push(type));
      onTestFinished(async () => void (child.kill("SIGKILL") && (await exited)));
      return { child, events, exited };
    },
  };
}

const payments = chain("pay", "pay", "pay");
const ROWS = ["runs", "checkpoints", "checkpoint_blobs", "checkpoint_writes"]
  .map((table) => `SELECT md5(t::text) FROM detour.${table} t`)
  .join(" UNION ALL ");

describe.skipIf(!hasPostgres)("worker processes", { timeout: 180_000 }, () => {
  test.each(["before 1", "after 1"])(
    "a run whose worker is killed %s goes on elsewhere, and pays once",
    async (at) => {
      const { queue, start, lines } = await fleet();
      const id = await queue.submit(payments);
      await start({ fault: { at, act: "kill" } }).exited;
      start();
      expect((await queue.result(id)).status).toBe("completed");
      expect(lines().filter((line) => line !== "kill")).toEqual(["pay 0", "pay 1", "pay 2"]);
    },
  );

  test("a dead worker's run goes before the runs that have not begun", async () => {
    const { queue, start, lines, url } = await fleet();
    await queue.submit(payments);
    await start({ fault: { at: "after 0", act: "kill" } }).exited;
    for (let n = 0; n < 100; n += 1) await queue.submit(chain("innocent"));
    start({ concurrency: 1 });
    await eventually(lines).toContain("pay 2");
    expect(await sql(url, "SELECT FROM detour.runs WHERE status = 'queued' LIMIT 1")).toHaveLength(1);
  });

  test.each([
    ["freeze", "guard", ["s0 done", "s1 done", "s2 done"], [0, 1, 2]],
    ["freeze", "after 1", ["s0 done", "s1 done", "s2 done"], [0, 1, 2]],
    // The charge leaves when the worker wakes, so `confirm` must not lead to a second one.
    ["freeze", "before 1", ["s0 done", "s1 inDoubt", "s2 skipped"], [0, 1]],
    ["block", "before 1", ["s0 done", "s1 inDoubt", "s2 skipped"], [0, 1]],
  ])(
    "a worker that does a %s at %j is replaced, and changes nothing when it wakes",
    async (act, at, steps, paid) => {
      const { queue, start, lines, go, url } = await fleet();
      const id = await queue.submit(payments);
      const sleeper = start({ fault: { at, act } });
      await eventually(lines).toContain(act);
      start();
      expect(statuses((await queue.result(id)).steps)).toEqual(steps);
      const before = await sql(url, `${ROWS} ORDER BY 1`);
      go();
      sleeper.child.kill("SIGCONT");
      await eventually(() => sleeper.events).toContain("released");
      expect(await sql(url, `${ROWS} ORDER BY 1`)).toEqual(before);
      expect(lines().filter((line) => line.startsWith("pay"))).toEqual(paid.map((n) => `pay ${n}`));
    },
  );

  test("a worker that wakes while its successor is at work leaves it the run, even if that one dies", async () => {
    const { queue, start, lines } = await fleet();
    const id = await queue.submit(payments);
    const sleeper = start({ fault: { at: "after 0", act: "freeze" } });
    await eventually(lines).toContain("freeze");
    const successor = start({ fault: { at: "after 1", act: "wait" }, leaseMs: 4000 });
    await eventually(lines).toContain("wait");
    sleeper.child.kill("SIGCONT");
    await eventually(() => sleeper.events).toContain("released");
    expect((await queue.status(id)).status).toBe("running");
    successor.child.kill("SIGKILL");
    expect((await queue.result(id)).status).toBe("completed");
    expect(lines()).toEqual(["pay 0", "freeze", "pay 1", "wait", "pay 2"]);
  });

  test("a run that keeps crashing its worker fails with the reason, and those beside it do not", async () => {
    const { queue, start, lines } = await fleet();
    const innocents = [await queue.submit(chain("innocent")), await queue.submit(chain("innocent"))];
    const id = await queue.submit(chain("pay", "poison"));
    for (let crash = 0; crash < 4; crash += 1) await start().exited;
    start();
    const error = await queue.result(id).catch((thrown) => thrown);
    expect([error.code, error.progress.steps[0].status]).toEqual(["failed", "done"]);
    expect(error.message).toMatch(/died or stopped answering 4 times.*with no other run/);
    for (const other of innocents) expect((await queue.result(other)).status).toBe("completed");
    expect(["pay 0", "poison"].map((call) => lines().filter((line) => line === call).length)).toEqual([1, 4]);
  });

  test("SIGTERM lets the run under way finish, takes no other, and ends the process", async () => {
    const { queue, start, lines, go } = await fleet();
    const ids = [await queue.submit(payments), await queue.submit(payments)];
    const { child, exited } = start({ fault: { at: "after 0", act: "wait" }, concurrency: 1 });
    await eventually(lines).toContain("wait");
    child.kill("SIGTERM");
    go();
    expect(await exited).toEqual([0, null]);
    expect((await Promise.all(ids.map(queue.status))).map(({ status }) => status)).toEqual([
      "finished",
      "queued",
    ]);
  });

  test("SIGTERM hands on a run that outlasts drainMs, and its write is not sent a second time", async () => {
    const { queue, start, lines, crashes } = await fleet();
    const id = await queue.submit(payments);
    const { child, exited } = start({
      fault: { at: "before 1", act: "wait" },
      drainMs: 50,
      leaseMs: 600_000,
    });
    await eventually(lines).toContain("wait");
    child.kill("SIGTERM");
    expect([await exited, await crashes()]).toEqual([[0, null], [0]]);
    start();
    expect(statuses((await queue.result(id)).steps)).toEqual(["s0 done", "s1 inDoubt", "s2 skipped"]);
  });

  test.each(["fast", "crash"])("a %s restart of the database costs no worker and no run", async (how) => {
    const { queue, start, lines, go, url } = await fleet();
    const server = await postgres.server();
    const id = await queue.submit(payments);
    const { child, events } = start({ fault: { at: "after 1", act: "wait" } });
    await eventually(lines).toContain("wait");
    const result = queue.result(id);
    await server.stop(how);
    go();
    await eventually(() => events).toContain("problem");
    const later = queue.submit(chain("innocent"));
    await server.start();
    expect([(await result).status, (await queue.result(await later)).status]).toEqual([
      "completed",
      "completed",
    ]);
    expect([child.exitCode, events.filter((type) => type === "running").length]).toEqual([null, 2]);
    await eventually(() => sql(url, "SELECT FROM graphile_worker.jobs")).toEqual([]);
  });

  test("SIGTERM ends a worker whose database is gone", async () => {
    const { queue, start, lines } = await fleet();
    const server = await postgres.server();
    await queue.submit(payments);
    const { child, exited } = start({ fault: { at: "after 0", act: "wait" }, drainMs: 50 });
    await eventually(lines).toContain("wait");
    await server.stop();
    onTestFinished(() => server.start());
    child.kill("SIGTERM");
    expect(await exited).toEqual([0, null]);
  });
});
