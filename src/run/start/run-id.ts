import type { RunnableConfig } from "@langchain/core/runnables";
import { uuidOf } from "../../core/digest.js";
import { checkVersion } from "../../core/format.js";
import { canonical } from "../../core/json.js";
import { FORMAT_VERSION } from "../../core/shapes.js";
import type { RunInput } from "../../memory/entries.js";
import { Shelf } from "../../memory/shelf.js";
import { placeInParent, saverOf } from "../pregel.js";
import { Run } from "../run.js";

interface Pointer {
  version: number;
  number: number;
  runId: string;
  /** The parent's checkpoint from which the run was started. */
  from: string;
}

/**
 * The id for a run of this input. `updateState` on a parent graph makes it start its subgraph afresh, which
 * would repeat the writes so far. So a subgraph goes on with an unfinished run of the same node and input.
 */
export async function runIdFor(input: RunInput, config: RunnableConfig, newId: string): Promise<string> {
  const saver = saverOf(config);
  const place = placeInParent(config);
  if (!saver || !place) return newId;
  const shelf = new Shelf(
    saver,
    config.configurable?.thread_id,
    uuidOf(canonical([place.node, input])),
    "runs",
  );
  const pointers = (await shelf.read()).map((text) => JSON.parse(text) as Pointer);
  const last = pointers.sort((a, b) => a.number - b.number).at(-1);
  if (last) checkVersion(last.version, "The thread's list of runs");
  // One that started from the same checkpoint is a sibling, sent the same input.
  if (last && last.from !== place.checkpoint && !(await Run.open(last.runId, config)).ledger.over)
    return last.runId;
  const pointer: Pointer = {
    version: FORMAT_VERSION,
    number: pointers.length,
    runId: newId,
    from: place.checkpoint,
  };
  await shelf.write(`v${FORMAT_VERSION}/run/${newId}`, JSON.stringify(pointer));
  return newId;
}
