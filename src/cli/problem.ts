import { UserError } from "../core/errors.js";
import { Redactor } from "../core/redact.js";
import { flagOf, LIMIT_HELP } from "./flags.js";

/** A message may also quote a file's name or a tool's words, such as limits.yaml. */
const LIMIT = new RegExp(`(?<![^\\s\`(])limits\\.(${Object.keys(LIMIT_HELP).join("|")})\\b`, "g");

/** The library's messages name its options and calls. Here the fix is a flag or a command. */
export function inCommandWords(message: string): string {
  return message
    .replace(
      /^(createDetourAgent|openSqlite|openPostgres|createQueue|startWorker|connectMcp|drill|submit|PostgreSQL): /,
      "",
    )
    .replace(/^(concurrency|leaseMs|drainMs)(?=: )/, flagOf)
    .replace(/ (See its|Read it with) status\(\)\./, " See `detour show`.")
    .replace(/Give createDetourAgent a `model` or a planner/g, "Pass --model")
    .replace(/invoke\(null, \w+\)/g, "`detour resume`")
    .replace(/`model(\[\d+\])?` is/g, "--model is")
    .replace(
      /For [\w-]+, pass an instance of its LangChain chat model.*/,
      "Drop the prefix, and set that variable to the provider's OpenAI-compatible URL.",
    )
    .replace(/, or pass a chat model\./g, ".")
    .replace(LIMIT, (_, name: string) => flagOf(name));
}

/** What went wrong, with no stack and no credentials. Only a list of the user's own mistakes takes several lines. */
export function problemOf(error: unknown): string {
  const first = error instanceof AggregateError && !error.message ? error.errors[0] : error;
  const message = first instanceof Error ? first.message || first.name : String(first);
  const [head = ""] = message.trim().split(/\n\s+at |\nRequire stack:/);
  return inCommandWords(
    new Redactor().text(error instanceof UserError ? head : head.replace(/\s*\n\s*/g, " ")),
  );
}
