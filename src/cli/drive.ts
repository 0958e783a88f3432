import { setTimeout as sleep } from "node:timers/promises";
import { Command } from "@langchain/langgraph";
import type { Progress } from "../core/progress.js";
import { createDetourAgent, type DetourInput } from "../graph/agent.js";
import { runningCall } from "../resilience/late.js";
import type { Run } from "../run/run.js";
import { infoOf } from "../run/step-info.js";
import { caveatsOf, commandFor } from "./address.js";
import type { Database } from "./database.js";
import type { Equipment } from "./equip.js";
import { type OutcomeFlags, repeatedFlags } from "./outcome.js";
import { canDraw, note } from "./output.js";
import { Prompter } from "./prompt.js";
import { type Answer, answerOf, asksAboutDoubt, decisionsOfYes, type Question } from "./questions.js";
import type { Session } from "./session.js";
import { readStored, type Stored, threadOf, type Unfinished, unknownRun } from "./stored.js";
import { lineView } from "./view/lines.js";
import type { View } from "./view/view.js";

/** How long a stop waits for the result of a write in flight, which would otherwise be in doubt. */
const GRACE_MS = 3000;
const POLL_MS = 50;

export interface Trip {
  session: Session;
  db: Database;
  id: string;
  equipment: Equipment;
  flags: OutcomeFlags;
}

/** A new run's input, or an old run and the answer that it is given. */
export type Start = { input: DetourInput } | { stored: Stored & Unfinished; answer?: Answer };

const hasWriteInFlight = ({ id, ledger }: Run): boolean =>
  ledger.tasks.some((task) =>
    [...task.calls.values()].some(
      (call) => call.state === "started" && runningCall(infoOf(id, task, call).idempotencyKey),
    ),
  );

async function windDown({ session, db, id }: Trip): Promise<void> {
  const giveUpAt = performance.now() + GRACE_MS;
  for (let polls = 0; performance.now() < giveUpAt; polls += 1) {
    await sleep(POLL_MS);
    const stored = await readStored(db, id);
    if (!stored) session.farewell = "The run had not begun.";
    const run = stored && "run" in stored ? stored.run : undefined;
    if (!run || !(stored?.status === "running" || hasWriteInFlight(run))) return;
    if (polls === 0) note("Waiting a moment for a write in flight. Ctrl-C again leaves it in doubt.");
  }
}

async function viewFor(id: string): Promise<View> {
  return canDraw ? (await import("./view/live.js")).liveView(id) : lineView(id);
}

/** Runs until the run ends, or waits for an answer that nobody here can give. */
export async function drive(trip: Trip, start: Start): Promise<Stored> {
  const { session, db, id, equipment, flags } = trip;
  const agent = createDetourAgent({ ...equipment, checkpointer: db.checkpointer, store: db.store });
  const view = await viewFor(id);
  const person = new Prompter(session);
  const command = commandFor("resume", id, db.address, repeatedFlags(flags));
  session.farewell = ["To go on:", `  ${command}`, ...caveatsOf(db.address)].join("\n");

  async function read(): Promise<Stored> {
    const stored = await readStored(db, id);
    if (!stored) throw unknownRun(id, db.address);
    return stored;
  }

  async function leg(input: DetourInput | Command | null, progress?: Progress): Promise<Stored> {
    const config = { ...threadOf(id), streamMode: "custom", signal: session.signal } as const;
    view.begin(progress);
    try {
      for await (const event of await agent.stream(input as never, config)) view.tell(event);
      const stored = await read();
      view.rest("report" in stored ? stored.report : stored.progress);
      return stored;
    } catch (error) {
      view.rest();
      await windDown(trip).catch(() => {});
      throw error;
    }
  }

  const resumed = ({ id }: Question, { value }: Answer): Command => new Command({ resume: { [id]: value } });
  let stored: Stored;
  if ("input" in start) stored = await leg(start.input);
  else {
    const { progress, question } = start.stored;
    if (!question) stored = await leg(null, progress);
    else stored = start.answer ? await leg(resumed(question, start.answer), progress) : start.stored;
  }
  // A doubt that was put to a person before this command stays theirs to settle.
  const unattended = !person.present && ("input" in start || !asksAboutDoubt(start.stored.question));
  while ("question" in stored && stored.question) {
    const { question, progress } = stored;
    const decided = flags.yes ? decisionsOfYes(question, unattended) : [];
    const answer = person.present ? await person.ask(question, decided) : answerOf(decided);
    if (!answer) break;
    stored = await leg(resumed(question, answer), progress);
  }
  return stored;
}
