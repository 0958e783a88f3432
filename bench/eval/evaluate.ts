import { SetupError } from "./endpoint.js";
import { type Options, parseOptions, USAGE } from "./options.js";
import { load, merge, save } from "./results.js";
import { tables, trialLine } from "./table.js";
import { runTrial, type Trial } from "./trial.js";

type Output = Pick<Console, "log" | "error">;

async function gather(options: Options, output: Output): Promise<Trial[]> {
  const trials = options.merge.flatMap(load);
  const keep = (): void => (options.save ? save(options.save, merge(trials)) : undefined);
  // One runtime at a time, and each task's two runs together, so that the server's prompt cache hits.
  for (const runtime of options.runtimes) {
    for (const task of options.tasks) {
      for (const faulty of options.faults) {
        const trial = await runTrial(options.endpoint(), runtime, task, faulty);
        trials.push(trial);
        output.error(trialLine(trial));
        keep();
      }
    }
  }
  keep();
  return merge(trials);
}

/** The whole command. Gives its exit code. */
export async function evaluate(args: string[], env: NodeJS.ProcessEnv, output: Output): Promise<number> {
  try {
    const options = parseOptions(args, env);
    output.log(options.help ? USAGE : tables(await gather(options, output)));
    return 0;
  } catch (error) {
    if (!(error instanceof SetupError)) throw error;
    output.error(error.message);
    return 1;
  }
}
