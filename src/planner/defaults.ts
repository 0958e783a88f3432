import { canonical, type Json } from "../core/json.js";
import { valueAt } from "../core/references.js";
import { isWrite } from "../core/shapes.js";
import { addedBy, type GoalState, isInDoubt, type Task } from "../memory/task.js";
import type { Knowledge } from "./seam.js";

/** A default must not hide that something was meant to happen, or may have. */
export function barsDefault(task: Task): boolean {
  return isWrite(task.effect) || isInDoubt(task) || task.failure?.fault.kind === "denied";
}

/** The failed step whose place a detour gave to `task`, if a result of either would do for the other. */
function predecessor({ ledger, toolbox }: Knowledge, task: Task): Task | undefined {
  const taken = ledger
    .goal(task.step.goal)
    .taken.findLast(({ before, after }) => after.includes(task) && !before.includes(task));
  if (!taken || !task.added) return undefined;
  const failed = taken.failure.task;
  const [was, is] = [failed, task].map(({ step }) => canonical(toolbox.get(step.tool)?.info.provides ?? {}));
  const alone = addedBy(taken).length === 1;
  const named = alone || failed.step.id === task.step.id;
  const alike = was === "{}" || is === "{}" ? named : was === is;
  return alike && Boolean(failed.step.forEach) === Boolean(task.step.forEach) ? failed : undefined;
}

/** What may stand in for a failed step: its tool's default, or that of a step that it was to replace. */
export function stepDefault(known: Knowledge, task: Task): Json | undefined {
  for (let one: Task | undefined = task; one && !barsDefault(one); one = predecessor(known, one)) {
    const fallback = known.toolbox.get(one.step.tool)?.fallback;
    if (fallback !== undefined) return fallback;
  }
  return undefined;
}

/** What may stand in for a goal's result: its own default, or its fact in that of a tool that failed to get it. */
export function goalDefault({ toolbox }: Knowledge, { goal, taken }: GoalState): unknown {
  if (goal.default !== undefined) return goal.default;
  const facts = taken.map(({ failure: { task } }) => {
    const { fallback, info } = toolbox.get(task.step.tool) ?? {};
    const path =
      info && goal.wants !== undefined && Object.hasOwn(info.provides, goal.wants)
        ? info.provides[goal.wants]
        : undefined;
    return path === undefined || barsDefault(task) || task.step.forEach ? undefined : valueAt(fallback, path);
  });
  return facts.find((fact) => fact !== undefined);
}
