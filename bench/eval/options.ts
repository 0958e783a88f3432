import { parseArgs } from "node:util";
import { type Endpoint, SetupError } from "./endpoint.js";
import { taskOf } from "./results.js";
import { RUNTIME_NAMES, type RuntimeName } from "./runtimes.js";
import { TASKS, type Task } from "./tasks.js";

export const USAGE = `Usage: OPENAI_BASE_URL=... npm run eval -- [flags]
  --model NAME      default: OPENAI_MODEL
  --runtime NAME    detour, createAgent, or none to only print merged results; default: both
  --split NAME      tuning or heldOut; default: both
  --tools STATE     clean or faulty; default: both
  --tasks A,B       only these tasks
  --max-tokens N    the cap on each reply; default: 256
  --save FILE       write the raw results as JSON, after every run
  --merge FILE      add saved results; may be repeated`;

export interface Options {
  help: boolean;
  runtimes: RuntimeName[];
  tasks: Task[];
  faults: boolean[];
  save?: string;
  merge: string[];
  /** Lazy, since printing saved results needs none. */
  endpoint(): Endpoint;
}

const text = { type: "string" } as const;
const FLAGS = {
  help: { type: "boolean", default: false },
  model: text,
  runtime: text,
  split: text,
  tools: text,
  tasks: text,
  "max-tokens": { ...text, default: "256" },
  save: text,
  merge: { ...text, multiple: true },
} as const;

function chosen<T extends string>(flag: string, value: string | undefined, all: readonly T[]): T[] {
  if (value === undefined) return [...all];
  if (all.includes(value as T)) return [value as T];
  throw new SetupError(`--${flag} is "${value}". Choose one of: ${all.join(", ")}.`);
}

function flagsOf(args: string[]): ReturnType<typeof parseArgs<{ options: typeof FLAGS }>>["values"] {
  try {
    return parseArgs({ args, options: FLAGS }).values;
  } catch (error) {
    throw new SetupError(`${(error as Error).message.split("\n")[0]}. See --help.`);
  }
}

export function parseOptions(args: string[], env: NodeJS.ProcessEnv): Options {
  const flags = flagsOf(args);
  const splits = chosen("split", flags.split, ["tuning", "heldOut"]);
  const tasks = (flags.tasks?.split(",").map(taskOf) ?? TASKS).filter(({ split }) => splits.includes(split));
  const runtimes = chosen("runtime", flags.runtime, [...RUNTIME_NAMES, "none"]).filter(
    (name) => name !== "none",
  );
  const maxTokens = Number(flags["max-tokens"]);
  if (tasks.length === 0) throw new SetupError("None of --tasks is in that --split.");
  if (runtimes.length === 0 && !flags.merge) throw new SetupError("--runtime none needs --merge FILE.");
  if (!Number.isInteger(maxTokens) || maxTokens < 1)
    throw new SetupError("--max-tokens must be a positive whole number.");
  return {
    help: flags.help,
    runtimes,
    tasks,
    faults: chosen("tools", flags.tools, ["clean", "faulty"]).map((state) => state === "faulty"),
    save: flags.save,
    merge: flags.merge ?? [],
    endpoint() {
      const baseURL = env.OPENAI_BASE_URL ?? "";
      const model = flags.model ?? env.OPENAI_MODEL;
      if (!/^https?:/.test(baseURL) || !URL.canParse(baseURL))
        throw new SetupError(
          "Set OPENAI_BASE_URL to a chat-completions server, such as http://127.0.0.1:8080/v1.",
        );
      if (!model) throw new SetupError("Name the model with --model or OPENAI_MODEL.");
      return { baseURL, model, maxTokens, apiKey: env.OPENAI_API_KEY || "no-key" };
    },
  };
}
