import { dirname } from "node:path";
import Config from "@npmcli/config";
import settings from "@npmcli/config/lib/definitions/index.js";

/** npm's own settings in a project: registries, scopes, credentials, proxies and certificates. */
export async function npmConfigOf(root: string): Promise<Record<string, unknown>> {
  const npm = process.env.npm_execpath;
  const config = new Config({
    ...settings,
    npmPath: dirname(npm ? dirname(npm) : process.execPath),
    cwd: root,
    argv: [],
    // Loading writes to the environment that it is given.
    env: { ...process.env },
  });
  await config.load();
  return config.flat;
}
