import { availableParallelism } from "node:os";
import type { Findings, PartOptions } from "../part.js";
import { RUNTIME_NAMES, type RuntimeName } from "../runtimes/index.js";
import { startWorker, type Worker } from "../start-worker.js";
import { cellOf } from "./cells.js";
import { type Observation, observe } from "./observe.js";
import { SCENARIOS, type Scenario } from "./scenarios.js";

interface Cell {
  scenario: Scenario;
  runtime: RuntimeName;
  seen?: Observation;
}

const NOTE = "The model is scripted, and behaves the same for every runtime.";

async function fill(cell: Cell, worker: Worker): Promise<void> {
  cell.seen = await observe(cell.scenario, cell.runtime, worker);
}

/**
 * Fills in every cell, each from a process of its own. Loading takes the processor and the trials mostly wait,
 * so processes load a few at a time, which leaves a core for the trials that are under way.
 */
async function observeAll(cells: readonly Cell[], progress: PartOptions["progress"]): Promise<void> {
  const waiting = [...cells];
  const trials: Promise<void>[] = [];
  const errors: unknown[] = [];
  const fail = (error: unknown): void => {
    errors.push(error);
    waiting.length = 0;
  };
  async function lane(): Promise<void> {
    for (let cell = waiting.shift(); cell; cell = waiting.shift()) {
      const { scenario, runtime } = cell;
      if (runtime === cells[0]?.runtime) progress(`${scenario.number}. ${scenario.title}`);
      trials.push(fill(cell, await startWorker(runtime)).catch(fail));
    }
  }
  await Promise.all(
    Array.from({ length: Math.max(1, availableParallelism() - 1) }, () => lane().catch(fail)),
  );
  await Promise.all(trials);
  if (errors.length > 0) throw errors[0];
}

export async function faultTable(
  scenarios: readonly Scenario[],
  runtimes: readonly RuntimeName[],
  progress: PartOptions["progress"],
): Promise<Findings> {
  const grid = scenarios.map((scenario) => runtimes.map((runtime): Cell => ({ scenario, runtime })));
  await observeAll(grid.flat(), progress);
  const rows = scenarios.map(({ number, title, cell }, at) => [
    number === scenarios[at - 1]?.number ? `↳ ${title}` : `**${number}.** ${title}`,
    ...(grid[at] ?? []).map(({ seen }) => (seen ? cellOf(cell, seen) : "")),
  ]);
  const data = grid
    .flat()
    .map(({ scenario: { number, title }, runtime, seen }) => ({ number, title, runtime, ...seen }));
  return { tables: [{ head: ["Scenario", ...runtimes], rows, note: NOTE }], targets: [], data };
}

export function measureFaults({ scenarios, progress }: PartOptions): Promise<Findings> {
  const chosen = SCENARIOS.filter(({ number }) => scenarios.length === 0 || scenarios.includes(number));
  return faultTable(chosen, RUNTIME_NAMES, progress);
}
