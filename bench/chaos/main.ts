import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { chaos } from "./chaos.js";
import { whole } from "./flags.js";
import { postgresChaos } from "./postgres/chaos.js";
import { postgresSummaryOf } from "./postgres/summary.js";
import { summaryOf } from "./summary.js";

const USAGE = "Usage: npm run chaos -- [--runs 500] [--seed 1] [--no-journal | --postgres]";

function readFlags(): { runs: number; seed: number; journal: boolean; postgres: boolean } {
  try {
    const { values } = parseArgs({
      options: {
        runs: { type: "string" },
        postgres: { type: "boolean", default: false },
        seed: { type: "string", default: "1" },
        "no-journal": { type: "boolean" },
      },
    });
    if (values.postgres && values["no-journal"]) throw new Error("--no-journal works only on SQLite.");
    return {
      postgres: values.postgres,
      runs: whole("runs", values.runs ?? (values.postgres ? "2000" : "500"), 1),
      seed: whole("seed", values.seed, 0),
      journal: !values["no-journal"],
    };
  } catch (error) {
    console.error(`${(error as Error).message}\n${USAGE}`);
    process.exit(2);
  }
}

const { postgres, ...flags } = readFlags();
const folder = mkdtempSync(join(tmpdir(), "detour-chaos-"));
const onProgress = (done: number): void =>
  console.error(`${done} of ${flags.runs} runs ${postgres ? "ended" : "killed and resumed"}`);
const result = await (postgres ? postgresChaos : chaos)({ ...flags, folder, onProgress });
const summary = "strikes" in result ? postgresSummaryOf(result) : summaryOf(result);
console.log(`${summary}\n\nseed ${flags.seed}, ${Math.round(process.uptime())} s`);
if (result.violations.length > 0) process.exitCode = 1;
if (result.violations.length > 0 && !postgres)
  console.log(`The runs are kept in ${join(folder, "runs.db")}.`);
else rmSync(folder, { recursive: true, force: true });
