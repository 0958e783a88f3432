import { PARTS } from "./parts.js";
import { runParts } from "./run-parts.js";

process.exitCode = await runParts(PARTS, JSON.parse(process.argv[2] ?? ""), console.log, console.error);
