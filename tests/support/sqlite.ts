import { fork } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import Database from "better-sqlite3";
import { openSqlite } from "detour-planner/sqlite";
import { onTestFinished } from "vitest";

export const newFolder = () => realpathSync(mkdtempSync(join(tmpdir(), "detour-sqlite-")));
export const removeFolder = (folder) => rmSync(folder, { recursive: true, force: true });

/** A path in a folder that goes with the test. */
export function tempFile(name = "runs.db") {
  const folder = newFolder();
  onTestFinished(() => removeFolder(folder));
  return join(folder, name);
}

/** Storage that is closed with the test. */
export function opened(path = tempFile()) {
  const storage = openSqlite(path);
  onTestFinished(storage.close);
  return { ...storage, path, db: storage.checkpointer.db };
}

/** Works on the file behind the library's back. */
export function withDatabase(path, work) {
  const db = new Database(path);
  try {
    return work(db);
  } finally {
    db.close();
  }
}

export const linesOf = (path) =>
  existsSync(path) ? readFileSync(path, "utf8").split("\n").slice(0, -1) : [];

/** Starts the built `sqlite-child.ts`, and resolves once it has loaded. */
export async function startChild(program, options = {}) {
  const child = fork(program, [], { execArgv: [], ...options });
  const exited = once(child, "exit").then(([code, signal]) => ({ code, signal }));
  const kill = () => child.kill("SIGKILL") && exited;
  onTestFinished(async () => void (await kill()));
  const next = () => Promise.race([once(child, "message").then(([message]) => message), exited]);
  await next();
  return {
    kill,
    next,
    /** The child's next message, or how it ended. */
    ask(job, fields = {}) {
      child.send({ job, ...fields });
      return next();
    },
  };
}
