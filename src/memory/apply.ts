import { applyToCall } from "./apply-call.js";
import { applyDetour, applyPlan, applyResults, closeFailure, mergeGoal, unopen } from "./apply-revision.js";
import { applyOpen, publish } from "./apply-task.js";
import { applyToUndo, queueUndo } from "./apply-undo.js";
import type { Entry, EntryOf } from "./entries.js";
import { Ledger } from "./ledger.js";
import { failedCalls } from "./task.js";
import { stretchesOf } from "./timeline.js";

function applyDefault(ledger: Ledger, entry: EntryOf<"default">): void {
  const task = ledger.task(entry.task);
  for (const call of failedCalls(task)) call.value = entry.value;
  task.status = "defaulted";
  task.onDefault = true;
  publish(ledger, task);
}

function applySettle(ledger: Ledger, entry: EntryOf<"settle">): void {
  const goal = ledger.goal(entry.goal);
  for (const task of [...goal.holds]) closeFailure(ledger, task, "closed");
  if (entry.resultLost) goal.resultStep = undefined;
  goal.gaveUpBecause = goal.verdict;
  goal.verdict = undefined;
}

/** Brings the ledger up to date with one entry of the journal. */
export function apply(ledger: Ledger, entry: Entry): void {
  ledger.stretches.push(...stretchesOf(ledger, entry));
  switch (entry.type) {
    case "begin":
      ledger.input = entry.input;
      ledger.begun = true;
      ledger.startedAt = entry.at;
      for (const goal of entry.input.goals) mergeGoal(ledger, goal);
      break;
    case "turn":
      ledger.turns += 1;
      break;
    case "plan":
      applyPlan(ledger, entry);
      break;
    case "results":
      applyResults(ledger, entry);
      break;
    case "noPlan":
      if (ledger.planning === "open") ledger.planning = "unanswered";
      break;
    case "open":
      applyOpen(ledger, entry);
      break;
    case "slip": {
      const task = Object.assign(ledger.task(entry.task), { status: "slipped", note: entry.reference });
      ledger.goal(task.step.goal).holds.add(task);
      break;
    }
    case "start":
    case "withdraw":
    case "result":
    case "fault":
    case "question":
    case "answer":
    case "review":
    case "approve":
    case "notApplied":
      applyToCall(ledger, entry);
      break;
    case "unopen":
      unopen(ledger.task(entry.task));
      break;
    case "pause":
      ledger.pause = entry;
      break;
    case "resumed":
      ledger.pause = undefined;
      break;
    case "drained":
      ledger.drained = true;
      break;
    case "rollBack":
      ledger.goal(entry.goal).rolledBack = true;
      queueUndo(ledger, entry.tasks);
      break;
    case "undoStart":
    case "undoEnd":
      applyToUndo(ledger, entry);
      break;
    case "proposal":
      ledger.detours.push(entry.detour);
      break;
    case "detour":
      applyDetour(ledger, entry);
      break;
    case "verdict": {
      const goal = ledger.goal(entry.goal);
      goal.verdict = entry.why;
      goal.abandoned ||= entry.abandoned === true;
      goal.inDoubt ||= entry.inDoubt === true;
      break;
    }
    case "reorder":
      for (const [rank, id] of entry.goals.entries()) ledger.goal(id).rank = rank;
      break;
    case "default":
      applyDefault(ledger, entry);
      break;
    case "skip": {
      const cause = entry.cause === undefined ? undefined : ledger.failures.get(entry.cause);
      const task = Object.assign(ledger.task(entry.task), { status: "skipped", note: entry.why, cause });
      ledger.goal(task.step.goal).holds.delete(task);
      break;
    }
    case "settle":
      applySettle(ledger, entry);
      break;
    case "modelCall":
      ledger.usage.modelCalls += 1;
      ledger.usage.inputTokens += entry.inputTokens;
      ledger.usage.outputTokens += entry.outputTokens;
      break;
    case "dropModel":
      ledger.droppedModels.add(entry.label);
      break;
    case "anomaly":
      ledger.anomalies.push(entry.anomaly);
      break;
    case "stop":
      if (!ledger.halted || entry.guardrail) ledger.stop = entry;
      break;
    case "worded":
      ledger.worded = entry.text;
      break;
    case "adopt":
      ledger.drained = !ledger.planned;
      break;
    case "end":
      ledger.over = true;
      break;
    case "cleared":
      ledger.cleared = true;
      break;
    case "objection":
      Object.assign(ledger, {
        objection: entry,
        objected: true,
        drained: true,
        planning: "open",
        answer: undefined,
        worded: undefined,
      });
      break;
    case "childSpent": {
      const { type: _type, steps, ...usage } = entry;
      ledger.stepsStarted += steps;
      for (const key of Object.keys(usage) as (keyof typeof usage)[]) ledger.usage[key] += usage[key];
      break;
    }
    case "elapsed":
      ledger.usage.ms += entry.ms;
      ledger.visits += 1;
      break;
    default:
      entry satisfies never;
  }
}

export function replay(entries: readonly Entry[]): Ledger {
  const ledger = new Ledger();
  for (const entry of entries) apply(ledger, entry);
  return ledger;
}
