import { execFileSync, execSync } from "node:child_process";
import { copyFileSync, existsSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const PEERS = fileURLToPath(new URL(".", import.meta.url));
export const ROOT = join(PEERS, "../..");

/** Standard output is kept for the figures. */
const TO_STDERR: ["ignore", number, number] = ["ignore", 2, 2];

/** Installs the peers, unless the lock file is the one that they were last installed from. */
export function installPeers(): void {
  const lock = join(PEERS, "package-lock.json");
  const installed = join(PEERS, "node_modules/.installed-lock.json");
  if (existsSync(installed) && readFileSync(installed).equals(readFileSync(lock))) return;
  // `npm run` may hand down the root's settings, which would outrank the .npmrc here.
  execSync("npm ci --no-engine-strict --no-audit --no-fund --loglevel=error", {
    cwd: PEERS,
    stdio: TO_STDERR,
  });
  copyFileSync(lock, installed);
}

/** Builds the package as it is published, and beside it the benchmarks, since tsx slows what it loads. */
export function build(folder: string): void {
  const node = (...args: string[]): void =>
    void execFileSync(process.execPath, args, { cwd: ROOT, stdio: TO_STDERR });
  node("--import", "tsx", "scripts/build.ts", "--outDir", join(folder, "dist"));
  const flags = ["--noEmit", "false", "--noCheck", "--rootDir", ROOT, "--outDir", folder];
  node("node_modules/typescript/bin/tsc", "-p", PEERS, ...flags);
  // With this, "detour-planner" resolves through the package's real exports.
  copyFileSync(join(ROOT, "package.json"), join(folder, "package.json"));
  for (const modules of ["node_modules", "bench/peers/node_modules"]) {
    symlinkSync(join(ROOT, modules), join(folder, modules), "junction");
  }
}
