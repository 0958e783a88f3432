import type { z } from "zod";
import type { Fields } from "../model/sight.js";

/** A tool, before a runtime wraps it in its own kind. */
export interface ToolSpec {
  name: string;
  description: string;
  input: z.ZodObject;
  /** What its author declares. A plain tool has neither. */
  output?: z.ZodObject;
  effect?: "read" | "write";
  run(args: Fields, signal?: AbortSignal): unknown;
}

/** What a user may opt into. Each runtime does it in its own way, or not at all if it has none. */
export interface Settings {
  /** Turns and calls are not limited. */
  unlimited?: boolean;
  toolTimeoutMs?: number;
  /** Writes need a person's approval, which is given once. */
  approval?: boolean;
  /** Writes are left out of any tool retry. */
  noWriteRetry?: boolean;
  /** A run that is stopped hands back its work. */
  keepWork?: boolean;
  /** A file in which a run is saved, for another process to resume. */
  saveTo?: string;
}

export interface Setup extends Settings {
  baseURL: string;
  tools: ToolSpec[];
}

export interface Ended {
  /** How the run ended, if not with a plain answer. */
  ending?: string;
  answer?: string;
  /** What else the caller holds afterwards. */
  handed: unknown;
}

export interface Agent {
  run(objective: string, signal: AbortSignal): Promise<Ended>;
  /** Goes on from `saveTo`. */
  resume(signal: AbortSignal): Promise<Ended>;
}

export type Runtime = (setup: Setup) => Agent | Promise<Agent>;

export const MODEL = "scripted";
export const API_KEY = "none";
export const NO_LIMIT = 10_000;
export const ASKS_AGAIN = "asks the person again";

export function thrown(error: unknown): string {
  if (!(error instanceof Error)) return `throws ${String(error)}`;
  return `throws \`${error.name === "Error" ? error.constructor.name : error.name}\``;
}
