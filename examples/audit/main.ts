import { run } from "./cli.js";

const { code, stdout, stderr } = await run(process.argv.slice(2));
// Unlike a write to the stream, the console survives a pipe that closes early.
if (stdout !== undefined) console.log(stdout);
if (stderr !== undefined) console.error(stderr);
process.exitCode = code;
