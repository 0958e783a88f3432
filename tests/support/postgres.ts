import { afterAll, test } from "vitest";
import { findPostgres, NO_POSTGRES, PostgresServer } from "../../scripts/postgres-server.js";

export { sql } from "../../scripts/postgres-server.js";

export const hasPostgres = findPostgres() !== undefined;

/**
 * Call it at the top of a test file, and skip with `skipIf(!hasPostgres)`. The file gets a server of its own,
 * started on first use. Where none is installed it says so, and fails if DETOUR_REQUIRE_POSTGRES is set.
 */
export function usePostgres() {
  if (!hasPostgres && process.env.DETOUR_REQUIRE_POSTGRES) {
    test("PostgreSQL is installed", () => Promise.reject(new Error(NO_POSTGRES)));
  } else if (!hasPostgres) process.stderr.write(`Skipping the tests that need PostgreSQL. ${NO_POSTGRES}\n`);
  let started;
  const server = () => {
    started ??= PostgresServer.create({ fsync: "off", max_connections: "200" });
    return started;
  };
  afterAll(async () => (await started)?.remove());
  return { server, newDatabase: async () => (await server()).newDatabase() };
}
