/** Compares the public names with `api.txt`. `--add` records new ones; none is ever taken out. */
import { readFileSync, writeFileSync } from "node:fs";
import { parseArgs } from "node:util";
import { publicNames } from "./public-names.js";

const { values } = parseArgs({ options: { add: { type: "boolean" }, snapshot: { type: "string" } } });
const file = values.snapshot ?? new URL("../api.txt", import.meta.url);

const recorded = new Set(readFileSync(file, "utf8").split(/\r?\n/).filter(Boolean));
const current = new Set(await publicNames());
const gone = [...recorded].filter((name) => !current.has(name));
const added = [...current].filter((name) => !recorded.has(name));
if (values.add) writeFileSync(file, `${[...recorded, ...added].sort().join("\n")}\n`);

const problems = [
  ...gone.map((name) => `Gone: ${name}. Programs rely on it, so put it back.`),
  ...(values.add ? [] : added).map(
    (name) => `New: ${name}. If it is to stay, run \`npm run check:api -- --add\`.`,
  ),
];
console.log(problems.length > 0 ? problems.join("\n") : `All ${current.size} public names are in place.`);
process.exitCode = problems.length > 0 ? 1 : 0;
