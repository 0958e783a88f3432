import { createRequire } from "node:module";
import type { PostgresSaver } from "@langchain/langgraph-checkpoint-postgres";
import type { PostgresStore } from "@langchain/langgraph-checkpoint-postgres/store";
import type pg from "pg";
import { UserError } from "../core/errors.js";
import { messageOf } from "./faults.js";

export interface Driver {
  pg: typeof pg;
  PostgresSaver: typeof PostgresSaver;
  PostgresStore: typeof PostgresStore;
}
export type Graphile = typeof import("graphile-worker");

const STORAGE = "pg @langchain/langgraph-checkpoint-postgres";

// A static import could not explain a missing package, and `require` would load a second copy of LangChain.
const loaded: Driver | { error: unknown } = await Promise.all([
  import("pg"),
  import("@langchain/langgraph-checkpoint-postgres"),
  import("@langchain/langgraph-checkpoint-postgres/store"),
]).then(
  ([client, { PostgresSaver }, { PostgresStore }]) => ({ pg: client.default, PostgresSaver, PostgresStore }),
  (error: unknown) => ({ error }),
);

function missing(packages: string, cause: unknown): UserError {
  const detail = messageOf(cause).split("\n")[0];
  return new UserError(
    `PostgreSQL needs a package that is missing (${detail}). Run \`npm install ${packages}\`.`,
    {
      cause,
    },
  );
}

/** The optional packages that storage needs. */
export function driver(): Driver {
  if ("error" in loaded) throw missing(STORAGE, loaded.error);
  return loaded;
}

/** The job queue, which only `createQueue` and `startWorker` load. */
export function graphile(): Graphile {
  const packages = `${STORAGE} graphile-worker@0.17`;
  if ("error" in loaded) throw missing(packages, loaded.error);
  try {
    return createRequire(import.meta.url)("graphile-worker");
  } catch (error) {
    throw missing(packages, error);
  }
}
