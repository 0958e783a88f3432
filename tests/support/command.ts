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
import { build } from "esbuild";
import { afterAll, beforeAll, expect, vi } from "vitest";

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

function buildAsPublished(outDir) {
  const built = spawnSync("npm", ["run", "-s", "build", "--", "--outDir", outDir], {
    cwd: ROOT,
    encoding: "utf8",
  });
  // Type errors are another check's to report.
  if (!existsSync(join(outDir, "cli/main.js"))) throw new Error(built.stdout + built.stderr);
}

/** With its dependencies and the fixture's tools bundled in, the command starts in less than half the time. */
function buildToStartQuickly(outdir) {
  return build({
    absWorkingDir: ROOT,
    entryPoints: { "cli/main": "src/cli/main.ts", tools: "tests/fixtures/command/tools.mjs" },
    alias: { "detour-planner": "./src/index.ts" },
    external: ["better-sqlite3", "pg", "graphile-worker"],
    mainFields: ["module", "main"],
    banner: { js: 'const require = (await import("node:module")).createRequire(import.meta.url);' },
    outdir,
    bundle: true,
    splitting: true,
    minifyWhitespace: true,
    format: "esm",
    platform: "node",
  });
}

/** Variables under which the command's own waits of some seconds outlast a test, however slow the machine. */
export const PATIENT = {
  NODE_OPTIONS: `--import ${new URL("../fixtures/command/patient.mjs", import.meta.url)}`,
};

/**
 * Builds the command, once for a test file. Returns a function that makes a fresh working folder beside it,
 * in whose shell `detour` is on the PATH and no model, key or database is set.
 */
export function useCommand({ published = false } = {}) {
  const home = realpathSync(mkdtempSync(join(tmpdir(), "command-")));
  const running = new Set();
  // Several tests run at once, each with several processes.
  vi.setConfig({ testTimeout: 180_000 });
  beforeAll(async () => {
    await (published ? buildAsPublished : buildToStartQuickly)(join(home, "dist"));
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
    if (!published) write("tools.mjs", 'export { default } from "../dist/tools.js";');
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
export const oneLine = (pattern) =>
  expect.stringMatching(new RegExp(`^error: [^\\n]*${pattern.source}[^\\n]*\\n$`));
export const RUN = "detour run --plan plan.json --tools tools.mjs";
