import { statSync } from "node:fs";
import { UserError } from "../../core/errors.js";
import { FIND_TOOLS } from "../../planner/model/catalogue.js";
import { THINK } from "../../planner/model/think.js";
import { some } from "../../render/words.js";
import { addressOf } from "../address.js";
import { findDatabase } from "../database.js";
import { drive } from "../drive.js";
import { type Equipment, equip } from "../equip.js";
import type { AgentFlags, AnswerFlags, DbFlags } from "../flags.js";
import { type Launch, launchOf, readLaunch, updateLaunch } from "../launch.js";
import { conclude } from "../outcome.js";
import { note } from "../output.js";
import { atTerminal } from "../prompt.js";
import { answerFromFlags } from "../questions.js";
import type { Session } from "../session.js";
import { readStored, type Unfinished, unknownRun } from "../stored.js";

export type ResumeFlags = AgentFlags & AnswerFlags & DbFlags;

/** Goes back to where the run began, so that its relative paths mean what they did. */
function enterFolder(launch: Launch, { tools, mcp }: ResumeFlags): Launch {
  if (statSync(launch.folder, { throwIfNoEntry: false })?.isDirectory()) process.chdir(launch.folder);
  else if (!tools && !mcp)
    throw new UserError(
      `The run began in ${launch.folder}, which is gone. To go on in this folder, pass --tools or --mcp.`,
    );
  return { ...launch, folder: process.cwd() };
}

/** A step whose tool is missing would fail for good, where the right flag would have let it finish. */
function checkTools({ progress }: Unfinished, { tools, model }: Equipment): void {
  const names = new Set([...tools.map(({ name }) => name), ...(model ? [THINK.info.name, FIND_TOOLS] : [])]);
  const needed = progress.steps.filter(({ status }) => ["pending", "running", "waiting"].includes(status));
  const missing = [...new Set(needed.map(({ tool }) => tool))].filter((name) => !names.has(name));
  if (missing.length === 0) return;
  throw new UserError(
    `The run needs tools that are not here: ${some(missing, 10)}. It is left as it was. Pass them with --tools or --mcp.`,
  );
}

export async function resume(session: Session, id: string, flags: ResumeFlags): Promise<number> {
  const address = addressOf(flags.db);
  const db = await findDatabase(session, address);
  const stored = db && (await readStored(db, id));
  if (!db || !stored) throw unknownRun(id, address);
  if ("report" in stored) {
    note("The run has already finished, so nothing was run.");
    return conclude(stored, address, flags);
  }
  if (stored.status === "running")
    throw new UserError(`Another process is running "${id}". Wait for it, or stop it first.`);
  const answer = answerFromFlags(stored.question, flags);
  if (stored.question && !answer && !flags.yes && !atTerminal()) return conclude(stored, address, flags);

  const earlier = await readLaunch(db.checkpointer, id);
  if (!earlier && !flags.model && stored.progress.usage.modelCalls > 0)
    throw new UserError(
      "This run was started from code, with a model. Pass --model, and its --tools or --mcp.",
    );
  const launch = enterFolder(launchOf(flags, earlier), flags);
  const equipment = await equip(session, launch, flags.yes);
  checkTools(stored, equipment);
  await updateLaunch(db.checkpointer, id, launch);
  return conclude(await drive({ session, db, id, equipment, flags }, { stored, answer }), address, flags);
}
