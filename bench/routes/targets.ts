import type { Quality } from "./quality.js";

/** The most broken tools with which every reachable goal must be delivered: one detour for each. */
export const MOST_BROKEN = 3;

/** A line for each target that the runs with no fault missed. A busy machine does not count against the search. */
export function missedTargets(quality: Quality): string[] {
  const { tasks, optimal, meanRatio, undelivered, medianSearch, longestBlock } = quality;
  const targets: [met: boolean, target: string][] = [
    [optimal >= 0.95 * tasks, "the optimum on at least 95% of tasks"],
    [meanRatio <= 1.005, "a mean cost within 0.5% of the optimum"],
    [medianSearch.busy < 100, "a median search of under 100 ms"],
    [longestBlock.busy <= 50, "no search blocks the event loop for more than 50 ms"],
    [undelivered.length === 0, `every goal delivered with no fault (not in ${undelivered.join(", ")})`],
  ];
  return targets.filter(([met]) => !met).map(([, target]) => `Target missed: ${target}`);
}
