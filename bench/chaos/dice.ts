import { createHash } from "node:crypto";

/** A number in [0, 1) that depends on its labels alone, and so not on the order in which it is asked for. */
export function roll(...labels: (string | number)[]): number {
  return createHash("sha256").update(labels.join("/")).digest().readUInt32BE() / 2 ** 32;
}

export function between(least: number, most: number, ...labels: (string | number)[]): number {
  return least + Math.floor(roll(...labels) * (most - least + 1));
}

export function pick<T>(choices: readonly T[], ...labels: (string | number)[]): T {
  return choices[between(0, choices.length - 1, ...labels)] as T;
}
