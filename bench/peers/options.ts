import { Command, InvalidArgumentError } from "commander";
import { SCENARIOS } from "./faults/scenarios.js";
import { PARTS } from "./parts.js";

export interface Options {
  parts: string[];
  json: boolean;
  write: boolean;
  rounds: number;
  scenarios: number[];
}

const NAMES = Object.keys(PARTS);
const NUMBERS = [...new Set(SCENARIOS.map(({ number }) => number))];

function part(name: string, earlier: string[] = []): string[] {
  if (!NAMES.includes(name)) throw new InvalidArgumentError(`The parts are ${NAMES.join(", ")}.`);
  return [...earlier, name];
}

function rounds(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError("Give a whole number from 1.");
  return Number(text);
}

function scenarios(text: string): number[] {
  const numbers = text.split(",").map(Number);
  if (numbers.every((number) => NUMBERS.includes(number))) return numbers;
  throw new InvalidArgumentError(`Give some of ${NUMBERS.join(",")}.`);
}

/** Throws commander's error, which it has printed, for wrong use and for `--help`. */
export function parseOptions(
  args: readonly string[],
  complain = (text: string) => console.error(text),
): Options {
  const command = new Command("npm run bench --")
    .argument("[parts...]", `any of ${NAMES.join(", ")} (default: all)`, part)
    .option("--json", "print the figures as JSON", false)
    .option("--write", "put the tables into the docs", false)
    .option("--rounds <n>", "timed runs of each thing that is timed", rounds, 15)
    .option("--scenarios <numbers>", "only these fault scenarios, such as 1,6", scenarios)
    .configureOutput({ writeErr: (text) => complain(text.trimEnd()) })
    .exitOverride()
    .parse(args, { from: "user" });
  const given = command.opts<Omit<Options, "parts">>();
  if (given.write && given.scenarios)
    command.error("error: --write needs the whole table. Drop --scenarios.");
  const parts = NAMES.filter((name) => command.args.length === 0 || command.args.includes(name));
  return { ...given, parts, scenarios: given.scenarios ?? [] };
}
