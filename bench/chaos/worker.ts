/** The process that gets killed. It carries several runs at once, and starts or resumes each. */
import { once } from "node:events";
import { Command, INTERRUPT, isInterrupted } from "@langchain/langgraph";
import { createDetourAgent, type DetourAgent, type Report } from "detour-planner";
import { openSqlite } from "detour-planner/sqlite";
import { type Action, decide, type Post, postTo, toBackup, toolsOn } from "./client.js";
import type { Job, Message } from "./protocol.js";
import { switchJournalOff, watch } from "./saver.js";
import { planOf, scenarioOf } from "./scenario.js";

const MOST_PAUSES = 30;

const tell = (message: Message): Promise<unknown> => new Promise((sent) => process.send?.(message, sent));

async function finish(agent: DetourAgent, post: Post, run: string, mostPauses: number): Promise<Report> {
  const config = { configurable: { thread_id: run } };
  const { values, createdAt } = await agent.getState(config);
  if (createdAt && !values.report) {
    const steps: Report["steps"] = values.progress?.steps ?? [];
    const finished = steps.filter(({ status }) => status === "done" || status === "undone");
    await tell({ type: "resuming", run, finished: finished.map(({ id }) => id) });
  }
  let output = await agent.invoke(createdAt ? null : { plan: planOf(scenarioOf(run)) }, config);
  for (let pauses = 0; isInterrupted<{ actionRequests: Action[] }>(output); pauses += 1) {
    if (pauses === mostPauses) throw new Error(`It still asks after ${mostPauses} answers.`);
    const actions = output[INTERRUPT][0]?.value?.actionRequests ?? [];
    const decisions = await Promise.all(actions.map((action) => decide(post, action)));
    output = await agent.invoke(new Command({ resume: { decisions } }), config);
  }
  if (!output.report) throw new Error("It returned with no report.");
  return output.report;
}

process.on("disconnect", () => process.exit());
const assigned = once(process, "message");
await tell({ type: "ready" });
const [{ worker, url, path, runs, journal, kill }] = (await assigned) as [Job];

const { checkpointer, store } = openSqlite(path);
if (!journal) switchJournalOff(checkpointer);
let seen = 0;
watch(checkpointer, (moment) => {
  if (moment === kill?.moment && ++seen === kill.count) process.kill(process.pid, "SIGKILL");
});
const post = postTo(url, worker);
const agent = createDetourAgent({
  tools: toolsOn(post),
  planners: [toBackup],
  retry: { initialDelayMs: 2 },
  checkpointer,
  store,
});
// With no journal, every answer would repeat the run's work, and a duplicate could not be blamed on a kill.
const mostPauses = journal ? MOST_PAUSES : 0;
for (const run of runs) {
  void finish(agent, post, run, mostPauses).then(
    (report) => tell({ type: "ended", run, outcome: { report } }),
    (error: unknown) => tell({ type: "ended", run, outcome: { error: String(error) } }),
  );
}
