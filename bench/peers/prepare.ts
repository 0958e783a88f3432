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

/** Compiles the library and the benchmarks into `folder`, since tsx adds a call to every closure it makes. */
export function build(folder: string): void {
  const flags = ["--noEmit", "false", "--noCheck", "--rootDir", ROOT, "--outDir", folder];
  const tsc = join(ROOT, "node_modules/typescript/bin/tsc");
  execFileSync(process.execPath, [tsc, "-p", PEERS, ...flags], { stdio: TO_STDERR });
  copyFileSync(join(ROOT, "package.json"), join(folder, "package.json"));
  const links = {
    dist: join(folder, "src"),
    node_modules: join(ROOT, "node_modules"),
    "bench/peers/node_modules": join(PEERS, "node_modules"),
  };
  for (const [name, target] of Object.entries(links)) symlinkSync(target, join(folder, name), "junction");
}
