import { isWrite } from "../../core/shapes.js";
import { upstreamOf } from "../../memory/trouble.js";
import { type DetourRequest, hostOf } from "../seam.js";
import { finishedWrites } from "../undoable.js";

/** The steps that a detour could distrust or undo. A model is told of either only where it has a use. */
export interface Offers {
  distrust: string[];
  undo: string[];
}

const MOST_NAMED = 20;

export function offersFor(request: DetourRequest): Offers {
  const host = hostOf(request);
  const { ledger, toolbox } = host;
  const failed = request.failed.flatMap(({ id }) => ledger.current.get(id) ?? []);
  const reads = [...upstreamOf(ledger, failed)].filter(({ result, effect }) => result && !isWrite(effect));
  const writes = finishedWrites(ledger.goal(request.goal.id)).filter(
    ({ step }) => toolbox.get(step.tool)?.info.undoable,
  );
  return {
    distrust: reads.slice(0, MOST_NAMED).map(({ step }) => step.id),
    undo: writes.slice(-MOST_NAMED).map(({ step }) => step.id),
  };
}
