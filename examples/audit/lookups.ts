import { ToolFailure } from "detour-planner";
import type { LicenceFinding, Source, VersionFinding } from "./findings.js";
import { readInstalled } from "./sources/installed.js";
import type { Fields } from "./sources/json-file.js";
import { readLicenceText } from "./sources/licence-text.js";
import { readLocked } from "./sources/lock-file.js";
import { fileNamedBy, licenceOf, versionOf } from "./sources/manifest.js";
import type { Dependency, Project } from "./sources/project.js";
import type { Registry } from "./sources/registry.js";
import { fits, type Published } from "./sources/spec.js";

export interface Lookup {
  project: Project;
  dependency: Dependency;
  registry: Registry;
  signal?: AbortSignal;
}

function versionIn(manifest: Fields | undefined, dependency: Dependency, source: Source): VersionFinding {
  const { key, published } = dependency;
  if (!manifest) return { dependency: key, version: null, source, note: "not used" };
  const version = versionOf(manifest);
  const strays = published && !fits(version, published.wanted);
  return {
    dependency: key,
    version,
    source,
    ...(strays && { note: `outside the range ${published.wanted}` }),
  };
}

function licenceIn(manifest: Fields | undefined, dependency: Dependency, source: Source): LicenceFinding {
  const found = versionIn(manifest, dependency, source);
  if (!manifest) return { ...found, licence: null };
  const licence = licenceOf(manifest);
  if (fileNamedBy(licence))
    throw new ToolFailure("its licence field only names a file", { kind: "notFound" });
  if (licence) return { ...found, licence };
  // Lock files often leave licences out, so only the package itself shows that it declares none.
  if (source === "lock file")
    throw new ToolFailure("the lock file has no licence for it", { kind: "notFound" });
  if (dependency.own) return { ...found, licence: null, note: "own code, declares no licence" };
  throw new ToolFailure("it declares no licence", { kind: "notFound" });
}

function publishedOf({ published }: Dependency): Published {
  if (published) return published;
  throw new ToolFailure("package.json does not take it from a registry", { kind: "notFound" });
}

export function lockedVersion({ project, dependency }: Lookup): VersionFinding {
  return versionIn(readLocked(project, dependency), dependency, "lock file");
}

export function lockedLicence({ project, dependency }: Lookup): LicenceFinding {
  return licenceIn(readLocked(project, dependency), dependency, "lock file");
}

export function installedVersion({ project, dependency }: Lookup): VersionFinding {
  return versionIn(readInstalled(project, dependency)?.manifest, dependency, "installed");
}

export function installedLicence({ project, dependency }: Lookup): LicenceFinding {
  return licenceIn(readInstalled(project, dependency)?.manifest, dependency, "installed");
}

export async function licenceFromText({ project, dependency }: Lookup): Promise<LicenceFinding> {
  const installed = readInstalled(project, dependency);
  const found = versionIn(installed?.manifest, dependency, "licence text");
  return { ...found, ...(installed ? await readLicenceText(installed) : { licence: null }) };
}

export async function registryVersion({ dependency, registry, signal }: Lookup): Promise<VersionFinding> {
  const manifest = await registry.pick(publishedOf(dependency), signal);
  return {
    ...versionIn(manifest, dependency, "registry"),
    note: "only a suggestion: not found installed or locked",
  };
}

export async function registryLicence(
  { dependency, registry, signal }: Lookup,
  version: string | null,
): Promise<LicenceFinding> {
  const { name } = publishedOf(dependency);
  if (version === null) throw new ToolFailure("it has no version to look up", { kind: "notFound" });
  return licenceIn(await registry.manifest(name, version, signal), dependency, "registry");
}
