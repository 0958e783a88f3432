import type { Json } from "../../core/json.js";
import { referencesOf, valueAt } from "../../core/references.js";
import { isWrite } from "../../core/shapes.js";
import type { ToolInfo } from "../../core/toolbox.js";
import type { Ledger } from "../../memory/ledger.js";
import type { Task } from "../../memory/task.js";
import { factRead } from "../../planner/route/rewire.js";

/**
 * Says so if the result lacks a fact that the tool `provides` and the plan counts on. That is the tool's
 * failure, not the planner's slip. A write is exempt: it has happened, and must not be put in doubt.
 */
export function missingFact(ledger: Ledger, task: Task, tool: ToolInfo, value: Json): string | undefined {
  if (isWrite(task.effect) || task.step.forEach) return undefined;
  const absent = Object.entries(tool.provides).filter(([, path]) => valueAt(value, path) === undefined);
  if (absent.length === 0) return undefined;
  const { id } = task.step;
  const references = ledger
    .waitersOf(task)
    .flatMap(({ step }) => referencesOf(step).filter(({ root }) => root === id));
  const counted = new Set([
    ...references.map((reference) => factRead(tool, reference)?.fact),
    ...[...(ledger.resultOf.get(id) ?? [])].map(({ goal, resultStep }) =>
      resultStep === id ? goal.wants : undefined,
    ),
  ]);
  const [fact, path] = absent.find(([name]) => counted.has(name)) ?? [];
  return fact && `The result has nothing at "${path}", where the tool provides the fact "${fact}"`;
}
