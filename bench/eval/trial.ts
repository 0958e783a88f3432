import { type Endpoint, type Meter, meteredModel, SetupError } from "./endpoint.js";
import { RUNTIMES, type RuntimeName } from "./runtimes.js";
import type { Observed } from "./score.js";
import type { Task } from "./tasks.js";
import { openWorld } from "./world.js";

/** One run of one task, unscored, so that saved runs are always judged by the same rules as new ones. */
export interface Trial extends Observed, Omit<Meter, "overran" | "outage"> {
  model: string;
  runtime: RuntimeName;
  task: string;
}

const USUAL_MODEL_CALLS = 8;

export async function runTrial(
  endpoint: Endpoint,
  runtime: RuntimeName,
  task: Task,
  faulty: boolean,
): Promise<Trial> {
  const { tools, calls } = openWorld(task.tools, faulty ? task.fault : undefined);
  const { model, meter } = meteredModel(endpoint, task.modelCalls ?? USUAL_MODEL_CALLS);
  const ending: Pick<Observed, "answer" | "error"> = await RUNTIMES[runtime](
    model,
    tools,
    task.objective,
  ).then(
    (answer) => ({ answer }),
    (error) => ({ answer: "", error: `threw ${String(error).split("\n")[0]}` }),
  );
  const { overran, outage, ...usage } = meter;
  if (outage) throw new SetupError(outage);
  if (overran) ending.error = "out of model calls";
  return { model: endpoint.model, runtime, task: task.id, faulty, ...ending, calls, ...usage };
}
