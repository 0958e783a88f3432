import { join } from "node:path";
import { ToolFailure } from "detour-planner";
import semver from "semver";
import { findInstalled } from "./installed.js";
import { type Fields, fieldsAt, readJson, textOf } from "./json-file.js";
import { versionOf } from "./manifest.js";
import { type Dependency, OPTIONAL_PEER, type Project, SECTIONS } from "./project.js";
import { fits, publishedAs } from "./spec.js";
import { lookupPaths } from "./workspaces.js";

/** In npm's order of precedence. */
const NAMES = ["npm-shrinkwrap.json", "package-lock.json"];

function readLock({ root }: Project): Fields {
  for (const name of NAMES) {
    const file = readJson(join(root, name));
    if (file.state === "read") return file.fields;
    if (file.state === "broken")
      throw new ToolFailure(`${name} ${file.problem}`, { kind: "badResult", retryable: false });
  }
  throw new ToolFailure("there is no package-lock.json", { kind: "notFound" });
}

/** Versions 2 and 3 list packages by path. */
function entryByPath(packages: Fields, { workspace, name }: Dependency): Fields | undefined {
  const entry = lookupPaths(workspace, name)
    .map((path) => fieldsAt(packages, path))
    .find((found) => found !== undefined);
  return entry?.link ? fieldsAt(packages, String(entry.resolved)) : entry;
}

/** Version 1 lists them by name, and its `version` may hold an alias, a path or a URL. */
function entryByName(lock: Fields, { workspace, name, published }: Dependency): Fields | undefined {
  const written = textOf(fieldsAt(lock.dependencies, name)?.version);
  if (written === undefined || workspace !== ".") return undefined;
  const locked = publishedAs(name, written);
  if (published && locked && semver.valid(locked.wanted, { loose: true }))
    return { name: locked.name, version: locked.wanted };
  throw new ToolFailure("the lock file holds its address, not its version", { kind: "notFound" });
}

/** The range that the lock file was made for. */
function lockedSpec(packages: Fields | undefined, { workspace, name }: Dependency): unknown {
  const owner = fieldsAt(packages, workspace === "." ? "" : workspace);
  return Object.keys(SECTIONS)
    .map((section) => fieldsAt(owner, section)?.[name])
    .findLast((spec) => typeof spec === "string");
}

function answersTo(entry: Fields, lockedFor: unknown, { name, spec, published, own }: Dependency): boolean {
  // The same range may have another version through `overrides`.
  if (own || lockedFor === spec) return true;
  if (!published)
    return lockedFor === undefined || lockedFor === `file:${spec.replace(/^(file:)?(\.\/)?/, "")}`;
  const samePackage = typeof lockedFor !== "string" || publishedAs(name, lockedFor) !== undefined;
  return samePackage && (entry.name ?? name) === published.name && fits(versionOf(entry), published.wanted);
}

/** The lock file's entry, unless it is stale. Nothing for an optional peer that was left out. */
export function readLocked(project: Project, dependency: Dependency): Fields | undefined {
  const lock = readLock(project);
  const packages = fieldsAt(lock, "packages");
  const entry = packages ? entryByPath(packages, dependency) : entryByName(lock, dependency);
  const installed = findInstalled(project, dependency)?.file;
  if (!entry) {
    if (dependency.kinds.at(-1) === OPTIONAL_PEER && !installed) return undefined;
    throw new ToolFailure("not in the lock file", { kind: "notFound" });
  }
  if (!answersTo(entry, lockedSpec(packages, dependency), dependency))
    throw new ToolFailure("the lock file is out of step with package.json", { kind: "conflict" });
  if (installed?.state === "read" && versionOf(installed.fields) !== versionOf(entry))
    throw new ToolFailure("the lock file is out of step with node_modules", { kind: "conflict" });
  return entry;
}
