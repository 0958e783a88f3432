import type { Findings, PartOptions } from "../peers/part.js";
import { targetOf } from "./compare.js";
import { compareWithCriticalPath } from "./critical-path.js";
import { compareImports } from "./import.js";
import { compareRouteSearch } from "./route-search.js";
import { compareSteps } from "./steps.js";

const MOST_LARGE_ROUNDS = 3;

/** The targets that need no peer and no model. */
export async function measureScale({ rounds, progress }: PartOptions): Promise<Findings> {
  progress("critical path, route search and import");
  const data = [
    ...(await compareWithCriticalPath(rounds)),
    ...(await compareRouteSearch(rounds)),
    await compareImports(rounds),
    ...(await compareSteps(Math.min(rounds, MOST_LARGE_ROUNDS), progress)),
  ];
  return { tables: [], targets: data.map(targetOf), data };
}
