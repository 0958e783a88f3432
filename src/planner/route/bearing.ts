import { referencesOf, scan } from "../../core/references.js";
import type { Goal } from "../../core/shapes.js";
import type { Task } from "../../memory/task.js";
import type { Knowledge } from "../seam.js";
import { argumentFacts, type Facts, type Source, sameValue, supplierOf, toolOf } from "./facts.js";
import { perTask } from "./per-task.js";

/**
 * How a task bears on some facts. It is `traced` if all its arguments come from them, `foreign` if it was
 * called with another value for one of them, and `loose` if neither can be told.
 */
export type Bearing = "traced" | "loose" | "foreign";

function worst(bearings: readonly Bearing[]): Bearing {
  return (["foreign", "loose"] as const).find((one) => bearings.includes(one)) ?? "traced";
}

function agrees(mine: Source, theirs: Source): boolean {
  if (mine.value !== undefined) return sameValue(mine.value, theirs.value);
  return sameValue(mine.template, theirs.template) && mine.over === theirs.over;
}

export function bearingsOn(known: Knowledge, goal: Goal, facts: Facts): (task: Task) => Bearing {
  const { ledger } = known;
  return perTask<Bearing>(ledger, (task, inputs) => {
    const awaits = toolOf(known, task)?.awaits ?? [];
    const read = referencesOf(task.step).flatMap(({ root, path }) =>
      root === "facts" ? [String(path[0])] : [],
    );
    const seenOtherwise = (name: string): boolean =>
      !sameValue(ledger.fact(goal.id, name), ledger.fact(task.step.goal, name));
    const bearingOf = ([fact, source]: [string, Source]): Bearing => {
      const mine = facts.get(fact);
      if (mine) return agrees(mine, source) ? "traced" : "foreign";
      const behind = scan(source.template).references.flatMap(({ root }) => inputs.get(root) ?? []);
      if (supplierOf(known, fact, source.template)) return worst(behind);
      return worst([...behind, read.some(seenOtherwise) ? "foreign" : "loose"]);
    };
    if (awaits.some(seenOtherwise)) return "foreign";
    const awaited = awaits.length > 0 ? (task.step.after ?? []).flatMap((id) => inputs.get(id) ?? []) : [];
    return worst([...awaited, ...[...argumentFacts(known, task)].map(bearingOf)]);
  });
}
