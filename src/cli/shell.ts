import { realpathSync } from "node:fs";
import { delimiter, join, sep } from "node:path";

/** One word for the user's shell. */
export function quote(word: string): string {
  if (process.platform === "win32")
    return /^[\w:./\\-]+$/.test(word) ? word : `"${word.replaceAll('"', '""')}"`;
  return /^[\w@%+:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

function realPath(path: string): string | undefined {
  try {
    return realpathSync(path);
  } catch {
    return undefined;
  }
}

/** How to start this program again from any folder: by its name only if the user's own PATH leads to it. */
export function ownCommand(): string {
  const script = process.argv[1] ?? "detour";
  // npm and npx put these on the PATH only for their own child.
  const folders = (process.env.PATH ?? "")
    .split(delimiter)
    .filter((one) => !one.endsWith(`node_modules${sep}.bin`));
  const found = folders.map((folder) => realPath(join(folder, "detour"))).find(Boolean);
  if (found !== undefined && found === realPath(script)) return "detour";
  const words = /\.[jt]s$/.test(script) ? [process.execPath, ...process.execArgv, script] : [script];
  return words.map(quote).join(" ");
}
