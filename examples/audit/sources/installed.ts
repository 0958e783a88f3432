import { existsSync } from "node:fs";
import { join } from "node:path";
import { ToolFailure } from "detour-planner";
import { type Fields, type JsonFile, readJson } from "./json-file.js";
import { type Dependency, OPTIONAL_PEER, type Project } from "./project.js";
import { lookupPaths } from "./workspaces.js";

export interface Installed {
  folder: string;
  manifest: Fields;
}

export function findInstalled(
  { root }: Project,
  { workspace, name, own }: Dependency,
): { folder: string; file: JsonFile } | undefined {
  // A workspace is there whether or not it is linked yet.
  return [...lookupPaths(workspace, name), ...(own ? [own] : [])]
    .map((path) => ({ folder: join(root, path), file: readJson(join(root, path, "package.json")) }))
    .find(({ file }) => file.state !== "missing");
}

/** Nothing for an optional peer that was left out, which is as it should be. */
export function readInstalled(project: Project, dependency: Dependency): Installed | undefined {
  const found = findInstalled(project, dependency);
  if (found?.file.state === "read") return { folder: found.folder, manifest: found.file.fields };
  if (found?.file.state === "broken")
    throw new ToolFailure(`its installed package.json ${found.file.problem}`, {
      kind: "badResult",
      retryable: false,
    });
  if (dependency.kinds.at(-1) === OPTIONAL_PEER && existsSync(join(project.root, "node_modules")))
    return undefined;
  throw new ToolFailure("not installed", { kind: "notFound" });
}
