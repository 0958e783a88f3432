import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Client } from "@langchain/langgraph-sdk";
import { REPOSITORY } from "../../examples/audit/repository.js";
import { PERSONAL } from "./audit-project.js";

export interface Studio {
  client: Client;
  stop(): Promise<void>;
}

export interface StudioOptions {
  /** A folder of the repository whose `langgraph.json` and graphs are served instead of the repository's own. */
  project?: string;
  env?: Record<string, string>;
}

const COPIED = ["src", "examples", "langgraph.json", "package.json", "package-lock.json", "tsconfig.json"];
const GIVE_UP_MS = 100_000;

async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}

/** Runs `npm run studio` in a copy of the repository, since the server writes to its folder and .gitignore. */
export async function startStudio({ project, env }: StudioOptions = {}): Promise<Studio> {
  const folder = mkdtempSync(join(tmpdir(), "studio-"));
  for (const path of COPIED) cpSync(join(REPOSITORY, path), join(folder, path), { recursive: true });
  if (project) cpSync(join(REPOSITORY, project), folder, { recursive: true });
  symlinkSync(join(REPOSITORY, "node_modules"), join(folder, "node_modules"), "junction");
  const port = await freePort();
  const options = ["--no-browser", "--no-reload", "--host", "127.0.0.1", "--port", String(port)];
  const server = spawn("npm", ["run", "studio", "--", ...options], {
    cwd: folder,
    env: {
      ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !PERSONAL.test(name))),
      LANGGRAPH_CLI_NO_ANALYTICS: "1",
      LANGSMITH_TRACING: "false",
      npm_config_offline: "true",
      npm_config_update_notifier: "false",
      ...env,
    },
    // A process group of its own, so that one signal ends the server's children too.
    detached: true,
    stdio: ["ignore", "pipe", "pipe"],
  });
  let log = "";
  for (const stream of [server.stdout, server.stderr])
    stream.on("data", (text) => {
      log += text;
    });
  let running = true;
  // The pipes close only when the last process that inherited them has ended.
  const closed = once(server, "close").then(() => {
    running = false;
  });
  const kill = (): void => void (running && server.pid && process.kill(-server.pid, "SIGKILL"));
  process.once("exit", kill);
  const stop = async (): Promise<void> => {
    process.off("exit", kill);
    kill();
    await closed;
    rmSync(folder, { recursive: true, force: true });
  };

  const apiUrl = `http://127.0.0.1:${port}`;
  for (const until = Date.now() + GIVE_UP_MS; running && Date.now() < until; await sleep(250)) {
    const reply = await fetch(`${apiUrl}/ok`).catch(() => undefined);
    if (reply?.ok) return { client: new Client({ apiUrl, apiKey: null }), stop };
  }
  await stop();
  throw new Error(`The dev server did not start:\n${log}`);
}
