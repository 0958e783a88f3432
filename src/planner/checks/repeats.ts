import type { Fault } from "../../core/fault.js";
import { isWrite } from "../../core/shapes.js";
import { callKey } from "../../core/toolbox.js";
import type { PastCall } from "../../memory/call-history.js";
import type { TaskSpec } from "../../memory/entries.js";
import { expand } from "../../memory/expand.js";
import type { Ledger } from "../../memory/ledger.js";
import type { Call } from "../../memory/task.js";
import { inDoubt } from "../../resilience/effects.js";
import type { Knowledge } from "../seam.js";

/** Why a call must not be made. */
export interface Repeat {
  kind: Fault["kind"];
  reason: string;
}

function refutedTool(ledger: Ledger, spec: TaskSpec): Repeat | undefined {
  const { history } = ledger;
  const { tool, goal } = spec.step;
  const refuted = history.refuted.get(tool);
  if (refuted && (refuted.again || !ledger.writesSince(spec, refuted.call))) {
    const what = refuted.fault.kind === "quota" ? "quota" : "key";
    return { kind: refuted.fault.kind, reason: `uses "${tool}", whose ${what} failed. Use another tool.` };
  }
  if (spec.added && history.doubted.get(goal)?.has(tool)) {
    return {
      kind: "conflict",
      reason: `uses "${tool}", whose last call may have taken effect. Use another tool.`,
    };
  }
  return undefined;
}

/** While a detour is checked, the writes that it will undo are marked as distrusted. */
function isUndone({ task, call }: PastCall): boolean {
  return call.undo === "done" || (isWrite(task.effect) && task.status === "distrusted");
}

function isDoubtful({ task, call }: PastCall): boolean {
  return call.state !== "done" && call.fault !== undefined && inDoubt(task.effect, call.fault);
}

function repeatedWrite(spec: TaskSpec, { task, call }: PastCall): Repeat | undefined {
  const happens = (isWrite(task.effect) || isWrite(spec.effect)) && call.state !== "failed";
  if (!isDoubtful({ task, call }) && !happens) return undefined;
  const state = call.state === "done" ? "has already happened" : "may have happened";
  return { kind: "conflict", reason: `repeats the call of step "${task.step.id}", which ${state}.` };
}

/** The repeat check for one call. `self` is that call, once it exists. */
export function repeatOf(ledger: Ledger, spec: TaskSpec, key: string, self?: Call): Repeat | undefined {
  const { history } = ledger;
  const past = (spec.origin ? history.of(key) : history.bindingFirstPlan(key)).filter(
    (one) => one.call !== self && one.call.attempts > 0 && !isUndone(one),
  );
  // The first plan may repeat its own calls on purpose, but not one in doubt, nor a detour's write.
  const write = past
    .map((one) => (spec.origin || one.task.origin || isDoubtful(one) ? repeatedWrite(spec, one) : undefined))
    .find(Boolean);
  if (write || !spec.origin) return write;
  const failed = past.slice(past.findLastIndex(({ call }) => call.state === "done") + 1);
  const blocker = failed.find(({ task, call }) => {
    // One more try is allowed after a new write, such as logging in; a try of that sort gets no other.
    const excused = ledger.writesSince(spec, call) && !(task.afterWrite !== undefined && failed.length > 1);
    return call.state === "failed" && !excused;
  });
  if (!blocker) return refutedTool(ledger, spec);
  const reason = `repeats the failed call of step "${blocker.task.step.id}". Use another tool or other arguments.`;
  return { kind: blocker.call.fault?.kind ?? "unknown", reason };
}

/** The repeat check before a step runs, on those of its calls whose arguments are known by now. */
export function plannedRepeat({ ledger, toolbox }: Knowledge, spec: TaskSpec): Repeat | undefined {
  const tool = toolbox.get(spec.step.tool);
  const calls = expand(ledger, spec);
  for (const { args, unresolved } of Array.isArray(calls) ? calls : []) {
    const repeat = tool && !unresolved ? repeatOf(ledger, spec, callKey(tool, args)) : undefined;
    if (repeat) return repeat;
  }
  return refutedTool(ledger, spec);
}

/** A finished call whose result a step added by a detour takes over, so that it is not made again. */
export function reusableCall({ history }: Ledger, spec: TaskSpec, key: string): Call | undefined {
  if (!spec.added || history.of(key).some(({ task }) => task.blamed)) return undefined;
  return history
    .of(key)
    .find(
      ({ task, call }) =>
        call.state === "done" &&
        (task.effect === undefined || (history.isFresh(call) && task.status !== "distrusted")),
    )?.call;
}
