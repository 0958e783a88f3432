import { readFileSync, writeFileSync } from "node:fs";
import { availableParallelism, cpus, loadavg } from "node:os";
import type { Options } from "./options.js";
import { between, markdown } from "./page.js";
import type { Findings, Part } from "./part.js";

type Print = (text: string) => void;

function machine(): string {
  const processor = `${availableParallelism()} cores of ${cpus()[0]?.model.trim() ?? "an unknown processor"}`;
  return `Node ${process.versions.node}, ${processor}, load ${loadavg()[0]?.toFixed(1)} at the start`;
}

/** Returns the exit code: 1 if a target is missed. */
export async function runParts(
  parts: Record<string, Part>,
  options: Options,
  print: Print,
  progress: Print,
): Promise<number> {
  const chosen = Object.entries(parts).filter(([name]) => options.parts.includes(name));
  const fill = (name: string, { page }: Part, text: string): string =>
    between(readFileSync(page, "utf8"), name, text, page);
  // A missing marker should not come to light after minutes of measuring.
  if (options.write) for (const [name, part] of chosen) fill(name, part, "");

  const on = machine();
  const found: Record<string, Findings> = {};
  for (const [name, part] of chosen) {
    const measure = await part.load();
    const findings = await measure({ ...options, progress: (line) => progress(`${name}: ${line}`) });
    found[name] = findings;
    const text = `${markdown(findings)}\n\nMeasured by \`npm run bench -- ${name}\` on ${on}.`;
    if (!options.json) print(`## ${part.title}\n\n${text}\n`);
    if (options.write) writeFileSync(part.page, fill(name, part, text));
  }
  if (options.json) print(JSON.stringify({ version: 1, machine: on, parts: found }, null, 2));
  return Object.values(found).every(({ targets }) => targets.every(({ met }) => met)) ? 0 : 1;
}
