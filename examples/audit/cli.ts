import { type Report, UserError } from "detour-planner";
import { ask, audit } from "./audit.js";
import { type Command, HELP, parseCommand } from "./command.js";
import { Misuse } from "./misuse.js";
import { renderAnswer, renderAudit } from "./output/render.js";
import { oneLine, safeJson } from "./output/terminal.js";
import { readProject } from "./sources/project.js";

export interface Outcome {
  code: number;
  stdout?: string;
  stderr?: string;
}

const EXIT_CODES: Record<Report["status"], number> = { completed: 0, partial: 3, failed: 1, blocked: 1 };
const MISUSE = 2;

async function perform({ folder, broken, json, question }: Command): Promise<Outcome> {
  const project = readProject(folder);
  const report = question ? await ask(project, broken, question) : await audit(project, broken);
  const code = EXIT_CODES[report.status];
  if (json) return { code, stdout: safeJson(report) };
  return { code, stdout: question ? renderAnswer(report, broken) : renderAudit(project, report, broken) };
}

/** Runs a command line, and returns what to print and the exit code. */
export async function run(args: string[]): Promise<Outcome> {
  try {
    const command = parseCommand(args, process.env);
    return command === "help" ? { code: 0, stdout: HELP } : await perform(command);
  } catch (error) {
    if (!(error instanceof Misuse || error instanceof UserError)) throw error;
    return { code: MISUSE, stderr: oneLine(error.message) };
  }
}
