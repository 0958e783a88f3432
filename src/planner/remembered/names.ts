import { type Json, mapStrings } from "../../core/json.js";
import type { Ledger } from "../../memory/ledger.js";

const MOST_VALUES = 50_000;

/**
 * Tells a field's name from data that is used as a key, such as a user's name or an id. A name looks like an
 * identifier, and is no value in the run's input, arguments or results.
 */
export function fieldNameTest({ input, tasks }: Ledger): (key: string) => boolean {
  let values: Set<string> | undefined;
  const collect = (): Set<string> => {
    // A capitalised word inside the objective is likely to be someone's or something's name.
    const found = new Set(
      input.objective.match(/(?<=\S\s+)\p{Lu}\p{Ll}+/gu)?.map((word) => word.toLowerCase()),
    );
    const calls = tasks.flatMap((task) => [...task.calls.values()]);
    const sources = [
      input.facts,
      ...input.goals.map(({ given }) => given),
      ...calls.map(({ args }) => args),
      ...calls.map(({ value }) => value),
    ];
    for (const source of sources) {
      if (found.size > MOST_VALUES) break;
      mapStrings((source ?? null) as Json, (text) => {
        if (text.length <= 40) found.add(text.toLowerCase());
        return text;
      });
    }
    return found;
  };
  return (key) => {
    if (
      !/^[A-Za-z_$][A-Za-z_$]{0,38}\d{0,2}[A-Za-z_]{0,8}$/.test(key) ||
      /^[A-Z][a-z]*_?\d|^[A-Z]{2,}$/.test(key)
    )
      return false;
    values ??= collect();
    return !values.has(key.toLowerCase());
  };
}
