import { leftInDoubt } from "../run/earlier-run.js";
import { guardInput } from "../run/guardrails.js";
import { INPUT_KEYS, readInput } from "../run/input.js";
import { Invocation } from "../run/run.js";
import type { Setup } from "../run/setup.js";
import { type Node, visiting } from "./node.js";

/** Starts a run: moves the inputs into its journal, and clears them and the last run's results from the state. */
export function guard(setup: Setup): Node {
  return async (state, config) => {
    const input = readInput(state, state.plan || state.goals ? [] : state.messages);
    const doubts = state.run && state.run.needs !== "nothing" ? await leftInDoubt(state.run.id, config) : [];
    const run = await Invocation.of(config).start(config, setup);
    return visiting(run, setup, state, config, async (visit) => {
      visit.record({ type: "begin", input });
      for (const anomaly of doubts) visit.flag(anomaly);
      await guardInput(visit, false);
      return {
        ...Object.fromEntries(INPUT_KEYS.map((key) => [key, undefined])),
        failures: null,
        report: undefined,
        structuredResponse: undefined,
      };
    });
  };
}
