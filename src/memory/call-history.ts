import type { Fault } from "../core/fault.js";
import { addTo } from "../core/lists.js";
import { isWrite } from "../core/shapes.js";
import type { Call, Task } from "./task.js";

export interface PastCall {
  task: Task;
  call: Call;
}

/** Which calls a run has made, by call key. The repeat check reads it. */
export class CallHistory {
  private readonly calls = new Map<string, PastCall[]>();
  private readonly binding = new Map<string, PastCall[]>();
  /** Reads since which nothing can have changed the world. */
  private readonly fresh = new Set<Call>();
  /** When the latest write finished, on the clock of `Call.sequence`. */
  lastWrite = -1;
  /** Tools whose key or quota failed. `again` says that it failed after a write meant to mend it, too. */
  readonly refuted = new Map<string, { call: Call; fault: Fault; again: boolean }>();
  /** For each goal, the tools of unknown effect that left one of its calls in doubt. */
  readonly doubted = new Map<string, Set<string>>();

  of(key: string): readonly PastCall[] {
    return this.calls.get(key) ?? [];
  }

  /** Those that can bar a step of the first plan, which may repeat one call thousands of times. */
  bindingFirstPlan(key: string): readonly PastCall[] {
    return this.binding.get(key) ?? [];
  }

  isFresh(call: Call): boolean {
    return this.fresh.has(call);
  }

  started(task: Task, call: Call, key: string): void {
    if (task.effect === "read") this.fresh.add(call);
    else this.fresh.clear();
    if (call.key === key) return;
    addTo(this.calls, key, { task, call });
    if (task.origin) addTo(this.binding, key, { task, call });
  }

  /** An attempt has ended in a fault, which a retry may follow. */
  faulted(task: Task, call: Call): void {
    const doubtful = task.effect !== "read" && call.fault?.mayHaveApplied;
    if (doubtful && call.key !== undefined) addTo(this.binding, call.key, { task, call });
  }

  finished(task: Task, call: Call): void {
    if (isWrite(task.effect)) this.lastWrite = call.sequence ?? -1;
    if (task.effect !== "read") this.fresh.clear();
    if (task.afterWrite !== undefined) this.refuted.delete(task.step.tool);
  }

  failed(task: Task, call: Call, wroteSince: (earlier: Call) => boolean): void {
    const fault = call.fault as Fault;
    const { tool, goal } = task.step;
    const before = this.refuted.get(tool);
    if (fault.refutesTool && !before?.again) {
      const again = before !== undefined && wroteSince(before.call);
      if (!before || again) this.refuted.set(tool, { call, fault, again });
    }
    if (task.effect === undefined && fault.mayHaveApplied) {
      this.doubted.set(goal, (this.doubted.get(goal) ?? new Set<string>()).add(tool));
    }
  }
}
