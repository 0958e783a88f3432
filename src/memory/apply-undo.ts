import type { EntryOf } from "./entries.js";
import type { Ledger } from "./ledger.js";
import { sentCalls } from "./task.js";

export function queueUndo(ledger: Ledger, tasks: readonly number[]): void {
  for (const task of tasks.map((number) => ledger.task(number))) {
    ledger.undoing.add(task);
    for (const call of sentCalls(task)) call.undo ??= "due";
  }
}

export function applyToUndo(ledger: Ledger, entry: EntryOf<"undoStart" | "undoEnd">): void {
  const task = ledger.task(entry.task);
  const call = ledger.call(entry);
  if (entry.type === "undoStart") call.undo = "started";
  else call.undo = entry.undone ? "done" : "failed";
  if (call.undo === "failed") ledger.goal(task.step.goal).undoFailed = true;
  if (!sentCalls(task).every(({ undo }) => undo === "done")) return;
  task.status = "undone";
  task.result = undefined;
}
