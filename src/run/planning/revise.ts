import type { EntryOf } from "../../memory/entries.js";
import type { GoalState } from "../../memory/task.js";
import { resultStepOf } from "../../planner/results.js";
import type { Visit } from "../visit.js";

/** Records a plan or a detour, and then where the results of the goals that it touches now come from. */
export function revise(visit: Visit, entry: EntryOf<"plan" | "detour">): void {
  const { ledger } = visit;
  const ids = entry.revision.agendas.map(([goal]) => goal);
  const readers = ids
    .flatMap((id) => ledger.goals.get(id)?.agenda ?? [])
    .flatMap(({ step, result }) => (result ? [] : [...(ledger.resultOf.get(step.id) ?? [])]));
  const detourFor = entry.type === "detour" ? entry.detour.goal : undefined;
  const firstNew = ledger.tasks.length;
  visit.record(entry);

  const unplanned =
    entry.type === "plan" ? [...ledger.goals.values()].filter(({ resultStep }) => !resultStep) : [];
  const results: [string, string][] = [];
  for (const goal of new Set<GoalState>([...ids.map((id) => ledger.goal(id)), ...readers, ...unplanned])) {
    const step = resultStepOf(visit, goal, { firstNew, detourFor });
    if (step !== undefined && step !== goal.resultStep) results.push([goal.goal.id, step]);
  }
  if (results.length > 0) visit.record({ type: "results", results });
}
