export { connectMcp, type McpConnection } from "./connect.js";
