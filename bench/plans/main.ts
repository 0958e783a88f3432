import { type Command, commandOf, type Print, percent } from "../data-set-command.js";
import { MODES } from "../fault-modes.js";
import { loadDataSet } from "./data.js";
import { score } from "./score.js";
import { validate } from "./validate.js";

const CREDIT =
  "Plans: NESTFUL, by Basu et al., IBM Research (arXiv 2409.03797; github.com/IBM/NESTFUL; Apache-2.0).\n" +
  "Results and faults are simulated. This measures execution, so it cannot be compared with the paper's scores.";

function row(name: string, ...cells: (string | number)[]): string {
  return name.padEnd(22) + cells.map((cell) => String(cell).padStart(14)).join("");
}

/** Prints the figures, and returns the wrong outcomes. */
async function measure(folder: string, print: Print): Promise<string[]> {
  const data = loadDataSet(folder);
  const wrong: string[] = [];
  print(`${CREDIT}\n\n${row("mode", "cases", "right", "called again", "rounds", "depth")}`);
  for (const mode of [undefined, ...MODES]) {
    const one = await score(data, mode);
    const right = one.cases - one.wrong.length;
    const share = one.cases === 0 ? "-" : percent(right, one.cases);
    print(row(one.mode, one.cases, share, one.calledAgain, one.rounds, one.depth));
    wrong.push(...one.wrong);
  }
  const checked = await validate(data);
  print(`\n${row("defect", "plans", "refused")}`);
  for (const { defect, plans, caught } of checked.defects) print(row(defect, plans, caught));
  print(row("none (sound plans)", checked.sound, checked.soundRefused));
  return [...wrong, ...checked.wrong];
}

export const main: Command = commandOf({
  usage: "npm run bench:plans -- <folder with NESTFUL's tools.json and tasks.jsonl>",
  measure,
  label: "Wrong outcomes",
});
