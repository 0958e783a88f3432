/** Connects, makes one call, and then ends without `close()` in the way that its second argument names. */
import { connectMcp } from "../../src/mcp/index.js";

const [config, ending] = process.argv.slice(2);
const { tools } = await connectMcp(config);
await tools[0].invoke({});
if (ending === "exit") process.exit(0);
if (ending.startsWith("SIG")) process.kill(process.pid, ending);
