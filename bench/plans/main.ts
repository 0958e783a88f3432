import { DataError } from "../data-set.js";
import { type DataSet, loadDataSet } from "./data.js";
import { MODES, score } from "./score.js";
import { validate } from "./validate.js";

const CREDIT =
  "Plans: NESTFUL, by Basu et al., IBM Research (arXiv 2409.03797; github.com/IBM/NESTFUL; Apache-2.0).\n" +
  "Results and faults are simulated. This measures execution, so it cannot be compared with the paper's scores.";
const MOST_SHOWN = 20;

type Print = (line: string) => void;

function row(name: string, ...cells: (string | number)[]): string {
  return name.padEnd(22) + cells.map((cell) => String(cell).padStart(14)).join("");
}

/** Prints the figures, and returns the wrong outcomes. */
async function measure(data: DataSet, print: Print): Promise<string[]> {
  const wrong: string[] = [];
  print(`${CREDIT}\n\n${row("mode", "cases", "right", "called again", "rounds", "depth")}`);
  for (const mode of MODES) {
    const one = await score(data, mode);
    const right = one.cases - one.wrong.length;
    // Rounded down, so that one wrong case never shows as 100%.
    const share = one.cases === 0 ? "-" : `${(Math.floor((1000 * right) / one.cases) / 10).toFixed(1)}%`;
    print(row(one.mode, one.cases, share, one.calledAgain, one.rounds, one.depth));
    wrong.push(...one.wrong);
  }
  const checked = await validate(data);
  print(`\n${row("defect", "plans", "refused")}`);
  for (const { defect, plans, caught } of checked.defects) print(row(defect, plans, caught));
  print(row("none (sound plans)", checked.sound, checked.soundRefused));
  return [...wrong, ...checked.wrong];
}

/** Returns the exit code: 1 for a wrong outcome, 2 for wrong use. */
export async function main(args: readonly string[], print: Print, complain: Print): Promise<number> {
  const [folder] = args;
  if (folder === undefined || args.length > 1) {
    complain("Usage: npm run bench:plans -- <folder with NESTFUL's tools.json and tasks.jsonl>");
    return 2;
  }
  try {
    const wrong = await measure(loadDataSet(folder), print);
    print(`\nWrong outcomes: ${wrong.length}`);
    for (const line of wrong.slice(0, MOST_SHOWN)) complain(line);
    return wrong.length > 0 ? 1 : 0;
  } catch (error) {
    if (!(error instanceof DataError)) throw error;
    complain(error.message);
    return 2;
  }
}
