import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { chaos } from "./chaos.js";
import { summaryOf } from "./summary.js";

const USAGE = "Usage: npm run chaos -- [--runs 500] [--seed 1] [--no-journal]";

function whole(flag: string, text: string, least: number): number {
  if (/^\d+$/.test(text) && Number(text) >= least) return Number(text);
  throw new Error(`--${flag} takes a whole number, ${least} or more, not "${text}".`);
}

function readFlags(): { runs: number; seed: number; journal: boolean } {
  try {
    const { values } = parseArgs({
      options: {
        runs: { type: "string", default: "500" },
        seed: { type: "string", default: "1" },
        "no-journal": { type: "boolean" },
      },
    });
    return {
      runs: whole("runs", values.runs, 1),
      seed: whole("seed", values.seed, 0),
      journal: !values["no-journal"],
    };
  } catch (error) {
    console.error(`${(error as Error).message}\n${USAGE}`);
    process.exit(2);
  }
}

const flags = readFlags();
const folder = mkdtempSync(join(tmpdir(), "detour-chaos-"));
const result = await chaos({
  ...flags,
  folder,
  onProgress: (done) => console.error(`${done} of ${flags.runs} runs killed and resumed`),
});
console.log(`${summaryOf(result)}\n\nseed ${flags.seed}, ${Math.round(process.uptime())} s`);
if (result.violations.length > 0) {
  console.log(`The runs are kept in ${join(folder, "runs.db")}.`);
  process.exitCode = 1;
} else rmSync(folder, { recursive: true, force: true });
