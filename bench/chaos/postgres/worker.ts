/** The process that gets killed and frozen. */
import { startWorker } from "detour-planner/postgres";
import { type Post, postTo, toBackup, toolsOn } from "../client.js";

const [url = "", ledger = "", name = "", leaseMs] = process.argv.slice(2);
const send = postTo(ledger, name);
let aiming: NodeJS.Timeout | undefined;

function freeze(how: string): void {
  clearTimeout(aiming);
  aiming = undefined;
  process.send?.({ type: "freezing", how });
  process.kill(process.pid, "SIGSTOP");
}

// The worst moment to freeze: the charge is allowed, and it leaves only when the process wakes.
const post: Post = (path, payload) => {
  if (aiming && path === "/charge") freeze("with a charge about to leave");
  return send(path, payload);
};

process.on("disconnect", () => process.exit());
process.on("message", ({ freezeWithinMs }: { freezeWithinMs: number }) => {
  aiming = setTimeout(freeze, freezeWithinMs, "by the clock");
});
await startWorker({
  url,
  agent: { tools: toolsOn(post), planners: [toBackup], retry: { initialDelayMs: 2 } },
  concurrency: 8,
  leaseMs: leaseMs ? Number(leaseMs) : undefined,
  onEvent: (event) => process.send?.(event),
});
process.send?.({ type: "ready" });
