/** A server that refuses the `initialize` handshake of the protocol's older revisions. */
import { McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";

serveStdio(
  () => {
    const server = new McpServer({ name: "modern", version: "1" });
    server.registerTool("greet", {}, () => ({ content: [{ type: "text", text: "hello" }] }));
    return server;
  },
  { legacy: "reject" },
);
