import type { Target } from "../peers/part.js";
import { median } from "../statistics.js";

type Measure = () => number | Promise<number>;

/** One row of the table: `large` against `small`, which may be at most `most` times as much. */
export interface Comparison {
  work: string;
  unit: "ms" | "MB";
  small: number;
  large: number;
  most: number;
}

/** The medians of two measures that take turns, after one turn each to warm up. */
export async function inTurn(
  rounds: number,
  small: Measure,
  large: Measure,
): Promise<Pick<Comparison, "small" | "large">> {
  const turns: [number, number][] = [];
  for (let round = 0; round <= rounds; round += 1) turns.push([await small(), await large()]);
  const warm = turns.slice(1);
  return { small: median(warm.map(([one]) => one)), large: median(warm.map(([, other]) => other)) };
}

export async function elapsed(work: () => unknown): Promise<number> {
  const began = performance.now();
  await work();
  return performance.now() - began;
}

export function targetOf({ work, unit, small, large, most }: Comparison): Target {
  const measured = `${(large / small).toFixed(2)} times (${large.toFixed(1)} ${unit} against ${small.toFixed(1)})`;
  return { work, wanted: `At most ${most} times`, measured, met: large <= most * small };
}
