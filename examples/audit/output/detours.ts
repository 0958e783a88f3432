import type { Report } from "detour-planner";
import { groupBy } from "./group.js";
import { counted, some } from "./words.js";

/** The detours taken, one entry for all the goals that took the same one for the same reason. */
export function detourLines({ detours, failures }: Report, nameOf: (goal: string) => string): string[] {
  const failureById = new Map(failures.map((failure) => [failure.id, failure]));
  const taken = detours.filter(({ outcome }) => outcome === "taken");
  if (taken.length === 0) return ["No detours taken."];
  const groups = groupBy(taken, ({ failure: id, steps }) => {
    const failure = failureById.get(id);
    const way = [...new Set(steps.map(({ tool }) => tool))].join(" + ") || "went on without it";
    return `${failure?.tool} failed (${failure?.message}) → ${way}`;
  });
  return [
    `${counted(taken.length, "detour")} taken:`,
    ...[...groups].flatMap(([story, group]) => [
      `  ${story}`,
      `      for ${some([...new Set(group.map(({ goal }) => nameOf(goal)))])}`,
    ]),
  ];
}
