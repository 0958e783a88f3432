import { existsSync, realpathSync, statSync } from "node:fs";
import { basename, join } from "node:path";
import { Misuse } from "../misuse.js";
import { type Fields, fieldsAt, isFields, readJson, textOf } from "./json-file.js";
import { fits, type Published, publishedAs } from "./spec.js";
import { ownerOf, workspacesOf } from "./workspaces.js";

export interface Dependency {
  /** What tools take: the name, or `folder:name` for a workspace's dependency. */
  key: string;
  name: string;
  /** The folder whose package.json lists it, relative to the project. */
  workspace: string;
  spec: string;
  kinds: string[];
  /** Set if it comes from a registry. */
  published?: Published;
  /** Set if it is one of the project's workspaces: that folder. */
  own?: string;
}

export interface Project {
  name: string;
  root: string;
  dependencies: Dependency[];
}

interface Member {
  folder: string;
  name: string;
  manifest: Fields;
}

export const OPTIONAL_PEER = "optional peer";

/** In npm's order: where a name is listed twice, the later range counts. */
export const SECTIONS = {
  peerDependencies: "peer",
  dependencies: "prod",
  optionalDependencies: "optional",
  devDependencies: "dev",
};

function manifestIn(folder: string): Fields {
  const path = join(folder, "package.json");
  const file = readJson(path);
  if (file.state === "read") return file.fields;
  throw new Misuse(
    file.state === "missing"
      ? `There is no package.json in ${folder}. Name the folder of a Node project.`
      : `${path} ${file.problem}. Mend it and run again.`,
  );
}

function memberAt(root: string, folder: string): Member {
  const manifest = manifestIn(join(root, folder));
  const [parent, last] = [basename(join(root, folder, "..")), basename(join(root, folder))];
  const name = textOf(manifest.name) ?? (parent.startsWith("@") ? `${parent}/${last}` : last);
  return { folder, name, manifest };
}

function rangesIn(root: string, { folder, manifest }: Member, section: string): [string, string][] {
  const listed = manifest[section] ?? {};
  // Old packages write [] for none.
  if (Array.isArray(listed) && listed.length === 0) return [];
  const where = `${join(root, folder, "package.json")}: "${section}"`;
  if (!isFields(listed)) throw new Misuse(`${where} must be an object of names and version ranges.`);
  return Object.entries(listed).map(([name, spec]) => {
    if (typeof spec !== "string") throw new Misuse(`${where} must give "${name}" a version range in quotes.`);
    return [name, spec];
  });
}

/** A workspace of the same name serves a dependency, as in npm, only if the range or the protocol allows it. */
function sourceOf(name: string, spec: string, workspaces: Member[]): Pick<Dependency, "own" | "published"> {
  const published = publishedAs(name, spec);
  const sibling = workspaces.find((other) => other.name === name);
  const linked = published
    ? published.name === name && fits(textOf(sibling?.manifest.version) ?? null, published.wanted)
    : /^(workspace|file|link):/.test(spec);
  return sibling && linked ? { own: sibling.folder } : { published };
}

function declaredBy(root: string, member: Member, workspaces: Member[]): Dependency[] {
  const { folder: workspace, manifest } = member;
  const found = new Map<string, Dependency>();
  for (const [section, kind] of Object.entries(SECTIONS)) {
    for (const [name, spec] of rangesIn(root, member, section)) {
      const optional = kind === "peer" && fieldsAt(manifest.peerDependenciesMeta, name)?.optional === true;
      const kinds = [...(found.get(name)?.kinds ?? []), optional ? OPTIONAL_PEER : kind];
      const source = sourceOf(name, spec, workspaces);
      const key = workspace === "." ? name : `${workspace}:${name}`;
      found.set(name, { key, name, workspace, spec, kinds, ...source });
    }
  }
  // As in npm ls, each workspace is a dependency of the project.
  for (const { name, folder } of workspace === "." ? workspaces : [])
    found.set(name, {
      key: name,
      name,
      workspace,
      spec: `file:${folder}`,
      kinds: ["workspace"],
      own: folder,
    });
  return [...found.values()].sort((a, b) => a.name.localeCompare(b.name, "en"));
}

/** Reads the direct dependencies of the project in a folder, and those of its workspaces. */
export function readProject(given: string): Project {
  if (!existsSync(given)) throw new Misuse(`There is no folder ${given}. Name the folder of a Node project.`);
  if (!statSync(given).isDirectory())
    throw new Misuse(`${given} is a file. Name the folder that holds package.json.`);
  const folder = realpathSync(given);
  const { root, workspace } = ownerOf(folder) ?? { root: folder, workspace: "." };
  const self = memberAt(root, workspace);
  const workspaces = workspacesOf(root, manifestIn(root)).map((path) => memberAt(root, path));
  const members = workspace === "." ? [self, ...workspaces] : [self];
  const dependencies = members.flatMap((member) => declaredBy(root, member, workspaces));
  return { name: self.name, root, dependencies };
}
