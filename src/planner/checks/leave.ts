import { dependenciesOf } from "../../core/references.js";
import type { Step } from "../../core/shapes.js";
import type { Ledger } from "../../memory/ledger.js";
import type { Task } from "../../memory/task.js";
import { ownFailures, type Trouble } from "../../memory/trouble.js";

/**
 * The goal's failed steps that a detour does not mend, and that stay open. Unless it says which in `leaves`,
 * they are those, after the first, that it still refers to or has no step to spare for.
 */
export function leftOpen(
  ledger: Ledger,
  { goal }: Trouble,
  steps: readonly Step[],
  leaves: readonly string[] | undefined,
): Task[] {
  const ids = new Set(steps.map(({ id }) => id));
  const all = ownFailures(goal);
  const failed = all.filter(({ step }) => !ids.has(step.id));
  if (leaves) return failed.filter(({ step }) => leaves.includes(step.id));

  const own = steps.filter((step) => step.goal === goal.goal.id);
  const referred = new Set(own.flatMap(dependenciesOf));
  const feeding = new Set(
    own
      .filter(({ id }) => !ledger.current.has(id) || all.some(({ step }) => step.id === id))
      .flatMap(dependenciesOf),
  );
  let spare = own.filter(({ id }) => !ledger.current.has(id) && !feeding.has(id)).length;
  return failed.filter((task) => {
    if (task !== all[0] && referred.has(task.step.id)) return true;
    spare -= 1;
    // A wanted fact, or a kept step that now does without it, shows that the detour has thought of it.
    const accounted =
      goal.goal.wants !== undefined || ledger.waitersOf(task).some(({ step }) => ids.has(step.id));
    return task !== all[0] && spare < 0 && !accounted;
  });
}
