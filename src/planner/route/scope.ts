import { canonical } from "../../core/json.js";
import { referencesOf, wholeReference } from "../../core/references.js";
import type { Goal } from "../../core/shapes.js";
import type { Ledger } from "../../memory/ledger.js";
import type { Task } from "../../memory/task.js";
import type { Knowledge } from "../seam.js";

/** Computes `valueOf` for a task after all its inputs, without recursion, and remembers each value. */
export function inputsFirst<T>(
  ledger: Ledger,
  values: Map<Task, T>,
  start: Task,
  compute: (task: Task, inputs: T[]) => T,
): T {
  const stack = [start];
  const entered = new Set<Task>();
  for (let task = stack.at(-1); task; task = stack.at(-1)) {
    const inputs = task.dependencies.flatMap((id) => ledger.current.get(id) ?? []);
    if (!values.has(task) && !entered.has(task)) {
      entered.add(task);
      for (const input of inputs) if (!values.has(input) && !entered.has(input)) stack.push(input);
      continue;
    }
    stack.pop();
    if (!values.has(task))
      values.set(
        task,
        compute(
          task,
          inputs.flatMap((one) => (values.has(one) ? [values.get(one) as T] : [])),
        ),
      );
  }
  return values.get(start) as T;
}

type Given = Record<string, unknown>;

/**
 * Files each task under the `given` facts that it rests on. A goal then looks only at tasks that are about
 * what it is about, which keeps one goal of a batch from another's results and the work linear.
 */
class ScopeIndex {
  private readonly restsOn = new Map<Task, Given>();
  private readonly filed = new Map<string, Task[]>();
  private readonly nameSets = new Map<string, string[]>();
  private seen = 0;

  constructor(private readonly known: Knowledge) {}

  private givenOf({ step }: Task, inputs: Given[]): Given {
    const given = this.known.ledger.goal(step.goal).goal.given ?? {};
    const used = new Set(referencesOf(step).flatMap(({ root, path }) => (root === "facts" ? [path[0]] : [])));
    // A literal may have been copied from any of the goal's facts.
    const usesAll = used.has(undefined) || Object.values(step.args).some((value) => !wholeReference(value));
    const own = Object.entries(given).filter(([name]) => usesAll || used.has(name));
    return Object.fromEntries([...inputs.flatMap((input) => Object.entries(input)), ...own]);
  }

  private catchUp(): void {
    const { ledger, toolbox } = this.known;
    for (const task of ledger.tasks.slice(this.seen)) {
      if (Object.keys(toolbox.get(task.step.tool)?.info.provides ?? {}).length === 0) continue;
      const given = inputsFirst(ledger, this.restsOn, task, (one, inputs) => this.givenOf(one, inputs));
      const names = Object.keys(given).sort();
      this.nameSets.set(JSON.stringify(names), names);
      const key = canonical(given);
      const filed = this.filed.get(key);
      if (filed) filed.push(task);
      else this.filed.set(key, [task]);
    }
    this.seen = ledger.tasks.length;
  }

  tasksFor(goal: Goal): Task[] {
    this.catchUp();
    const facts: Given = { ...this.known.ledger.input.facts, ...goal.given };
    return [...this.nameSets.values()]
      .filter((names) => names.every((name) => Object.hasOwn(facts, name)))
      .flatMap(
        (names) =>
          this.filed.get(canonical(Object.fromEntries(names.map((name) => [name, facts[name]])))) ?? [],
      )
      .sort((a, b) => a.number - b.number);
  }
}

const indexes = new WeakMap<Ledger, ScopeIndex>();

/** The tasks of any goal that provide facts and rest on no `given` fact that `goal` does not share. */
export function tasksInScope(known: Knowledge, goal: Goal): Task[] {
  const index = indexes.get(known.ledger) ?? new ScopeIndex(known);
  indexes.set(known.ledger, index);
  return index.tasksFor(goal);
}
