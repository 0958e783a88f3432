import { UserError } from "../core/errors.js";
import { checkVersion } from "../core/format.js";
import { guardInput } from "../run/guardrails.js";
import { INPUT_KEYS, readInput } from "../run/input.js";
import { saverOf } from "../run/pregel.js";
import type { Setup } from "../run/setup.js";
import { leftInDoubt } from "../run/start/earlier-run.js";
import { runIdFor } from "../run/start/run-id.js";
import { holding, type Node, visiting } from "./node.js";

/** Starts a run: moves the inputs into its journal, and clears them and the last run's results from the state. */
export function guard(setup: Setup): Node {
  return holding(async (state, config, invocation) => {
    const input = readInput(state, state.plan || state.goals ? [] : state.messages);
    const reviewed = saverOf(config)
      ? undefined
      : [...setup.toolbox.values()].find(({ traits }) => traits.approval);
    if (reviewed) {
      throw new UserError(
        `Tool "${reviewed.info.name}" needs approval, and a run can pause for that only with a checkpointer. ` +
          "Give createDetourAgent one, such as new MemorySaver().",
      );
    }
    if (state.run) checkVersion(state.run.version, "This thread's run");
    // Taking an unfinished run over also stops whoever may still be running it.
    const earlier =
      state.run && state.run.needs !== "nothing" && (await invocation.take(state.run.id, config, setup));
    const run = await invocation.take(await runIdFor(input, config, setup.env.newId()), config, setup);
    invocation.adopted = run.ledger.begun;
    return visiting(run, setup, state, config, async (visit) => {
      visit.record(invocation.adopted ? { type: "adopt" } : { type: "begin", input, at: setup.env.now() });
      for (const anomaly of earlier ? leftInDoubt(earlier) : []) visit.flag(anomaly);
      await guardInput(visit, "beforePlanning");
      const cleared = [...INPUT_KEYS, "report", "structuredResponse"].map((key) => [key, undefined]);
      return { ...Object.fromEntries(cleared), failures: null };
    });
  });
}
