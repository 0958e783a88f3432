import { DataError } from "./data-set.js";

export type Print = (line: string) => void;

/** Returns the exit code: 1 if anything went wrong in the runs, 2 for wrong use. */
export type Command = (args: readonly string[], print: Print, complain: Print) => Promise<number>;

interface Benchmark {
  usage: string;
  /** Prints the figures, and returns a line for each thing that went wrong. */
  measure(folder: string, print: Print): Promise<string[]>;
  /** What those lines are called. */
  label: string;
}

const MOST_SHOWN = 20;

/** The command of a benchmark whose one argument is the folder of its data set. */
export function commandOf({ usage, measure, label }: Benchmark): Command {
  return async ([folder, ...others], print, complain) => {
    if (folder === undefined || others.length > 0) {
      complain(`Usage: ${usage}`);
      return 2;
    }
    try {
      const wrong = await measure(folder, print);
      print(`\n${label}: ${wrong.length}`);
      for (const line of wrong.slice(0, MOST_SHOWN)) complain(line);
      return wrong.length > 0 ? 1 : 0;
    } catch (error) {
      if (!(error instanceof DataError)) throw error;
      complain(error.message);
      return 2;
    }
  };
}

/** Rounded down, so that one miss never shows as 100%. */
export function percent(part: number, whole: number): string {
  return `${(Math.floor((1000 * part) / whole) / 10).toFixed(1)}%`;
}
