import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { onTestFinished } from "vitest";

export interface FakeRegistry {
  url: string;
  /** Each package's licences by version. The last version is the latest. */
  packages: Record<string, Record<string, string>>;
  requests: { path: string; authorization?: string }[];
  /** Statuses to answer the next requests with. */
  faults: number[];
  /** Serve only the document of all versions, as some registries do. */
  wholeOnly: boolean;
  close(): Promise<void>;
}

function documentAt({ packages, wholeOnly }: FakeRegistry, path: string): object | undefined {
  const [name = "", version] = path.slice(1).split("/").map(decodeURIComponent);
  const licences = Object.entries(packages[name] ?? {});
  const versions = Object.fromEntries(
    licences.map(([version, license]) => [version, { name, version, license }]),
  );
  if (version !== undefined) return wholeOnly ? undefined : versions[version];
  return packages[name] && { name, versions, "dist-tags": { latest: licences.at(-1)?.[0] } };
}

/** A package registry on a loopback port, which closes when the test ends. */
export async function startRegistry(packages: FakeRegistry["packages"] = {}): Promise<FakeRegistry> {
  const server = createServer(({ url: path = "", headers }, response) => {
    registry.requests.push({ path, authorization: headers.authorization });
    const document = documentAt(registry, path);
    const status = registry.faults.shift() ?? (document ? 200 : 404);
    response.writeHead(status, { "content-type": "application/json" });
    response.end(JSON.stringify(status === 200 ? document : { error: "No" }));
  });
  await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));
  const registry: FakeRegistry = {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/`,
    packages,
    requests: [],
    faults: [],
    wholeOnly: false,
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        server.closeAllConnections();
      }),
  };
  onTestFinished(registry.close);
  return registry;
}
