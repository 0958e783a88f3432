import { main } from "./routes/main.js";

process.exitCode = await main(process.argv.slice(2), console.log, console.error);
