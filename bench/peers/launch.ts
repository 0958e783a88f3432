/** `npm run bench`: installs and builds what the chosen parts need, then runs the build of main.ts. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { CommanderError } from "commander";
import { type Options, parseOptions } from "./options.js";
import { PARTS } from "./parts.js";
import { build, installPeers, ROOT } from "./prepare.js";

async function launch(options: Options): Promise<number> {
  if (options.parts.some((name) => PARTS[name]?.needsPeers)) installPeers();
  const folder = mkdtempSync(join(tmpdir(), "detour-bench-"));
  try {
    build(folder);
    const args = [join(folder, "bench/peers/main.js"), JSON.stringify(options)];
    const main = spawn(process.execPath, args, { cwd: ROOT, stdio: "inherit" });
    for (const signal of ["SIGINT", "SIGTERM"] as const) process.on(signal, () => main.kill(signal));
    const [code] = await once(main, "exit");
    return code ?? 1;
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

try {
  process.exitCode = await launch(parseOptions(process.argv.slice(2)));
} catch (error) {
  if (!(error instanceof CommanderError)) throw error;
  process.exitCode = error.exitCode === 0 ? 0 : 2;
}
