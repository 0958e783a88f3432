import { dirname, join, posix, relative, sep } from "node:path";
import { globSync } from "tinyglobby";
import { type Fields, isFields, readJson } from "./json-file.js";

/** The folders of a project's workspaces, relative to it and with forward slashes, as lock files spell them. */
export function workspacesOf(root: string, { workspaces }: Fields): string[] {
  const listed = isFields(workspaces) ? workspaces.packages : workspaces;
  if (!Array.isArray(listed)) return [];
  const patterns = listed
    .filter((pattern): pattern is string => typeof pattern === "string")
    .map((pattern) => {
      const folder = pattern.replace(/^!/, "").replaceAll("\\", "/");
      return (pattern.startsWith("!") ? "!" : "") + posix.join(".", folder, "package.json");
    });
  return globSync(patterns, { cwd: root, ignore: ["**/node_modules/**"], expandDirectories: false })
    .map((file) => posix.dirname(file))
    .filter((folder) => folder !== ".")
    .sort();
}

/** The project that has `folder` as a workspace. It holds the lock file and most installed packages. */
export function ownerOf(folder: string): { root: string; workspace: string } | undefined {
  for (let below = folder; dirname(below) !== below; below = dirname(below)) {
    const root = dirname(below);
    const file = readJson(join(root, "package.json"));
    const workspace = relative(root, folder).replaceAll(sep, "/");
    if (file.state === "read" && workspacesOf(root, file.fields).includes(workspace))
      return { root, workspace };
  }
  return undefined;
}

/** Where Node looks for a package that `workspace` imports, nearest first, relative to the project. */
export function lookupPaths(workspace: string, name: string): string[] {
  const parts = workspace === "." ? [] : workspace.split("/");
  const folders = parts.map((_, index) => parts.slice(0, parts.length - index).join("/"));
  return [...folders, "."].map((folder) => posix.join(folder, "node_modules", name));
}
