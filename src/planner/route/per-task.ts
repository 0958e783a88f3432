import type { Ledger } from "../../memory/ledger.js";
import type { Task } from "../../memory/task.js";

/**
 * A remembered function of a task and of its own values for the task's inputs, by step id. It does not
 * recurse, because a chain of steps can be deeper than the stack.
 */
export function perTask<T>(
  ledger: Ledger,
  compute: (task: Task, inputs: ReadonlyMap<string, T>) => T,
): (task: Task) => T {
  const values = new Map<Task, T>();
  return (start) => {
    const stack = [start];
    const entered = new Set<Task>();
    for (let task = stack.pop(); task; task = stack.pop()) {
      if (values.has(task)) continue;
      const inputs = task.dependencies.flatMap((id) => ledger.current.get(id) ?? []);
      if (entered.has(task)) {
        const ready = inputs.filter((input) => values.has(input));
        values.set(
          task,
          compute(task, new Map(ready.map((input) => [input.step.id, values.get(input) as T]))),
        );
      } else {
        entered.add(task);
        stack.push(task);
        for (const input of inputs) if (!entered.has(input)) stack.push(input);
      }
    }
    return values.get(start) as T;
  };
}
