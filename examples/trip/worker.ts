/** The agent's process: one `invoke`, with nothing to go on but the SQLite file. */
import { Command, INTERRUPT, isInterrupted } from "@langchain/langgraph";
import { openSqlite } from "detour-planner/sqlite";
import { tripAgent } from "./agent.js";
import type { Job, Outcome } from "./launch.js";
import type { Charge } from "./shapes.js";

const { file, urls, input }: Job = JSON.parse(process.argv[2] ?? "");
const { checkpointer, close } = openSqlite(file);
const thread = { configurable: { thread_id: "trip" } };

const output = await tripAgent(urls, checkpointer).invoke(
  input && "decisions" in input ? new Command({ resume: input }) : input,
  thread,
);
close();

const outcome: Outcome = isInterrupted<{ actionRequests: { args: Charge }[] }>(output)
  ? { toApprove: output[INTERRUPT][0]?.value?.actionRequests[0]?.args }
  : { report: output.report };
console.log(JSON.stringify(outcome));
