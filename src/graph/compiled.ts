import { coerceMessageLikeToMessage } from "@langchain/core/messages";
import { CompiledStateGraph, isCommand, type PregelOptions } from "@langchain/langgraph";
import { UserError } from "../core/errors.js";
import { isRecord } from "../core/json.js";
import { nearest } from "../core/validate.js";
import { checkRunnable, INPUT_KEYS, readInput } from "../run/input.js";
import { CALLERS_LIMIT, isNested } from "../run/pregel.js";
import { Invocation } from "../run/run.js";
import type { Setup } from "../run/setup.js";

// biome-ignore lint/suspicious/noExplicitAny: LangGraph's graph types have no common supertype
type AnyGraph = CompiledStateGraph<any, any, any>;
// biome-ignore lint/suspicious/noExplicitAny: as above
type AnyOptions = Partial<PregelOptions<any, any>>;

const KNOWN_KEYS: readonly string[] = [...INPUT_KEYS, "messages"];

/** Checks an input before LangGraph stores it, so that a bad one leaves no trace in the thread. */
async function checked(input: unknown, nested: boolean, setup: Setup): Promise<unknown> {
  if (input === null || input === undefined || isCommand(input)) return input;
  if (!isRecord(input)) throw new UserError('The input must be an object, such as { objective: "…" }.');
  // A parent graph passes its whole state, in which other keys are no mistake.
  for (const key of nested ? [] : Object.keys(input).filter((name) => !KNOWN_KEYS.includes(name))) {
    const meant = nearest(key, KNOWN_KEYS);
    if (meant && !(meant in input))
      throw new UserError(`The input has an unknown key "${key}". Did you mean "${meant}"?`);
  }
  const given = input.messages ?? [];
  const list = Array.isArray(given) ? given : [given];
  let messages: ReturnType<typeof coerceMessageLikeToMessage>[];
  try {
    messages = list.map(coerceMessageLikeToMessage);
  } catch {
    throw new UserError(
      'The input\'s messages are not valid. Pass messages such as { role: "user", content: "…" }.',
    );
  }
  const run = readInput(input, messages);
  await checkRunnable(run, setup);
  const { goals, facts, plan, benefit } = run;
  // Every field is written, so that none is left over from an input that never reached `guard`.
  return {
    objective: run.objective || undefined,
    goals: goals.length > 0 ? goals : undefined,
    facts,
    plan,
    benefit,
    messages,
  };
}

/**
 * Wraps the compiled graph in a subclass, because `withConfig` rebuilds a graph from its constructor and a
 * parent graph's config overrides a child's own.
 */
export function asDetourGraph(compiled: AnyGraph, setup: Setup): AnyGraph {
  // biome-ignore lint/suspicious/noExplicitAny: as above
  class DetourGraph extends CompiledStateGraph<any, any, any> {
    override async *_streamIterator(input: unknown, options?: AnyOptions): AsyncGenerator {
      const invocation = new Invocation();
      try {
        yield* super._streamIterator(await checked(input, isNested(options), setup), {
          ...options,
          // The run's own limits end it. This one would only throw its work away.
          recursionLimit: Number.MAX_SAFE_INTEGER,
          durability: options?.durability === "exit" ? "exit" : "sync",
          checkpointDuring: undefined,
          configurable: {
            ...options?.configurable,
            [Invocation.KEY]: invocation,
            [CALLERS_LIMIT]: options?.recursionLimit,
          },
        });
      } finally {
        await invocation.end();
      }
    }

    /** `checked` has done this, with better messages. */
    protected override async _validateInput<T>(input: T): Promise<T> {
      return input;
    }
  }
  return new DetourGraph({ ...compiled });
}
