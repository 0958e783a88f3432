import { spawn, spawnSync } from "node:child_process";
import {
  copyFileSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  realpathSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, vi } from "vitest";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const FILESYSTEM_SERVER = join(
  ROOT,
  "node_modules/@modelcontextprotocol/server-filesystem/dist/index.js",
);
export const UNSAFE = /[^\P{Cc}\n\t]|\p{Bidi_Control}/u;

export const eventually = (check) => vi.waitUntil(check, { timeout: 150_000, interval: 25 });

/** The commands that a run printed for its user to paste. */
export const commandsIn = (text) =>
  [...text.matchAll(/^ {2}(\S.* (?:resume|show) .*?)\r?$/gm)].map(([, command]) => command);

/**
 * Builds the package as it is published, once for a test file. Returns a function that makes a fresh working
 * folder inside it, in whose shell `detour` is on the PATH and no model, key or database is set.
 */
export function useCommand() {
  const home = realpathSync(mkdtempSync(join(tmpdir(), "command-")));
  const running = new Set();
  // Several tests run at once, each with several processes.
  vi.setConfig({ testTimeout: 180_000 });
  beforeAll(() => {
    const args = ["run", "-s", "build", "--", "--outDir", join(home, "dist")];
    const built = spawnSync("npm", args, { cwd: ROOT, encoding: "utf8" });
    // Type errors are another check's to report.
    if (!existsSync(join(home, "dist/cli/main.js"))) throw new Error(built.stdout + built.stderr);
    copyFileSync(join(ROOT, "package.json"), join(home, "package.json"));
    symlinkSync(join(ROOT, "node_modules"), join(home, "node_modules"));
    mkdirSync(join(home, "bin"));
    symlinkSync(join(home, "dist/cli/main.js"), join(home, "bin/detour"));
  });
  afterAll(() => {
    for (const child of running) child.kill("SIGKILL");
    rmSync(home, { recursive: true, force: true });
  });

  return (files = {}) => {
    const folder = mkdtempSync(join(home, "it's work-"));
    const path = (name) => join(folder, name);
    const write = (name, content = "") => {
      mkdirSync(dirname(path(name)), { recursive: true });
      writeFileSync(
        path(name),
        typeof content === "string" || Buffer.isBuffer(content) ? content : JSON.stringify(content),
      );
    };
    copyFileSync(join(ROOT, "tests/fixtures/command/tools.mjs"), path("tools.mjs"));
    for (const [name, content] of Object.entries(files)) write(name, content);

    /** Starts a shell line. Await the result for `{ code, stdout, stderr }`, or use it while it runs. */
    const sh = (line, { env = {}, cwd = folder } = {}) => {
      const PATH = [join(home, "bin"), dirname(process.execPath), process.env.PATH].join(delimiter);
      const child = spawn("bash", ["-c", line], {
        cwd,
        env: { PATH, HOME: home, SHELL: "/bin/sh", TERM: "xterm", ...env },
      });
      running.add(child);
      const seen = { stdout: "", stderr: "" };
      for (const name of Object.keys(seen))
        child[name].setEncoding("utf8").on("data", (text) => (seen[name] += text));
      const ended = new Promise((resolve) =>
        child.on("close", (code) => {
          running.delete(child);
          resolve({ code, ...seen });
        }),
      );
      return Object.assign(ended, { child, seen });
    };

    /** The same on a pseudo-terminal, whose whole output is `stdout`. */
    const terminal = (line, { rows = 24, columns = 80, env = {} } = {}) => {
      const started = sh('exec script -qefc "$LINE" /dev/null', {
        env: { ...env, LINE: `stty rows ${rows} cols ${columns}; exec ${line}` },
      });
      let read = 0;
      const type = async (after, keys) => {
        await eventually(() => started.seen.stdout.includes(after, read));
        read = started.seen.stdout.length;
        started.child.stdin.write(keys);
      };
      return Object.assign(started, { type });
    };

    const has = (name) => existsSync(path(name));
    const read = (name) => (has(name) ? readFileSync(path(name), "utf8") : "");
    return { home, folder, path, write, read, has, sh, terminal };
  };
}

/** A plan in which each step is a goal of its own. */
export const planOf = (...steps) => ({
  steps: steps.map(([id, tool, args = {}, more = {}]) => ({ id, goal: id, tool, args, ...more })),
});
export const RUN = "detour run --plan plan.json --tools tools.mjs";
