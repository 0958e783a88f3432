import { execFileSync } from "node:child_process";
import { type Comparison, inTurn } from "./compare.js";

/** In a new process, without the time that Node takes to start. */
function importTime(name: string): number {
  const code = `const began = performance.now(); await import("${name}"); console.log(performance.now() - began);`;
  const options = { cwd: new URL(".", import.meta.url), encoding: "utf8" } as const;
  return Number(execFileSync(process.execPath, ["--input-type=module", "-e", code], options));
}

export async function compareImports(rounds: number): Promise<Comparison> {
  const pair = await inTurn(
    rounds,
    () => importTime("@langchain/langgraph"),
    () => importTime("detour-planner"),
  );
  return { work: "Importing the package against `@langchain/langgraph`", unit: "ms", most: 1.3, ...pair };
}
