import { classifyError, ToolFailure } from "detour-planner";
import pickManifest from "npm-pick-manifest";
import registryFetch from "npm-registry-fetch";
import { type Fields, fieldsAt, isFields } from "./json-file.js";
import { npmConfigOf } from "./npm-config.js";
import type { Published } from "./spec.js";

const TIMEOUT_MS = 10_000;
const DOWN_FOR_MS = 30_000;
const ABBREVIATED = "application/vnd.npm.install-v1+json; q=1.0, application/json; q=0.8";
const NO_CONNECTION = /^(ENOTFOUND|EAI_AGAIN|ECONNREFUSED|E(NET|HOST)UNREACH)$|TIME(D)?OUT|CERT/;

interface FetchError {
  code?: string;
  statusCode?: number;
  headers?: Record<string, string[] | undefined>;
}

function unreachable(reason: string): ToolFailure {
  return new ToolFailure(`the registry cannot be reached (${reason})`, {
    kind: "transient",
    retryable: false,
  });
}

/** The client's messages hold the URL, which may hold credentials and differs for each package. */
function failureOf(error: FetchError): ToolFailure {
  const { code, statusCode: status, headers } = error;
  if (status === 404 || status === 405) return new ToolFailure("not in the registry", { kind: "notFound" });
  // With a 401 as its cause, the failure would rule out the whole tool, which serves other registries too.
  if (status === 401 || status === 403)
    return new ToolFailure("permission denied by the registry (check .npmrc)", { kind: "auth" });
  if (status === 429) {
    const retryAfterMs = Number(headers?.["retry-after"]?.[0]) * 1000 || undefined;
    return new ToolFailure("the registry limits requests (429)", { kind: "rateLimited", retryAfterMs });
  }
  if (code === "FETCH_ERROR")
    return new ToolFailure("the registry's reply is not JSON", { kind: "badResult" });
  return new ToolFailure(
    `the registry failed (${status ?? code ?? "no reason given"})`,
    classifyError(error),
  );
}

/** The registries that npm is configured to use in a project. */
export class Registry {
  /** With no network, the first package's wait is enough for all of them. */
  private readonly down = new Map<string, { code: string; until: number }>();
  private config?: Promise<Fields>;

  constructor(private readonly root: string) {}

  /** The version that npm would install today. */
  async pick({ name, wanted }: Published, signal?: AbortSignal): Promise<Fields> {
    const packument = await this.get(name, "", ABBREVIATED, signal);
    try {
      return pickManifest(packument, wanted);
    } catch {
      throw new ToolFailure("the registry has no version in its range", { kind: "notFound" });
    }
  }

  async manifest(name: string, version: string, signal?: AbortSignal): Promise<Fields> {
    const path = `/${encodeURIComponent(version)}`;
    // Some registries serve only the document of all versions, which can be many megabytes.
    const single = await this.get(name, path, "application/json", signal).catch((error: ToolFailure) => {
      if (error.kind === "notFound") return undefined;
      throw error;
    });
    if (single?.version === version) return single;
    const manifest = fieldsAt((await this.get(name, "", "application/json", signal)).versions, version);
    if (!manifest) throw new ToolFailure("the registry lacks this version", { kind: "notFound" });
    return manifest;
  }

  private async get(name: string, path: string, accept: string, signal?: AbortSignal): Promise<Fields> {
    this.config ??= npmConfigOf(this.root);
    const config = await this.config;
    // The client honours this setting only when it has a cache.
    if (config.offline) throw unreachable("npm is set to offline");
    const registry = registryFetch.pickRegistry(name, config);
    const outage = this.down.get(registry);
    if (outage && outage.until > Date.now()) throw unreachable(outage.code);
    try {
      const body = await registryFetch.json(name.replace("/", "%2f") + path, {
        ...config,
        spec: name,
        headers: { accept },
        // The audit writes nothing, and the agent does the retrying.
        cache: undefined,
        retry: { retries: 0 },
        timeout: TIMEOUT_MS,
        signal,
      });
      return isFields(body) ? body : {};
    } catch (error) {
      const { code = "", type } = error as FetchError & { type?: string };
      const reason = type?.endsWith("timeout") ? "ETIMEDOUT" : code;
      if (!NO_CONNECTION.test(reason)) throw failureOf(error as FetchError);
      this.down.set(registry, { code: reason, until: Date.now() + DOWN_FOR_MS });
      throw unreachable(reason);
    }
  }
}
