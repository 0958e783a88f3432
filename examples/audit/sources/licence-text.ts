import { readdirSync, realpathSync, statSync } from "node:fs";
import { join, sep } from "node:path";
import { ToolFailure } from "detour-planner";
import type { Installed } from "./installed.js";
import { readText } from "./json-file.js";
import { matchLicence } from "./licence-match.js";
import { fileNamedBy, licenceOf } from "./manifest.js";

const LICENCE_FILE = /^((\w+-)?(un)?licen[cs]es?|copying)([-._].*)?$/i;
const CODE_FILE = /\.([cm]?[jt]s|json|map)$/i;

/** The package chooses the name, so it must not lead out of the package. */
function isFileIn(folder: string, name: string): boolean {
  try {
    const path = realpathSync(join(folder, name));
    const stats = statSync(path);
    return path.startsWith(realpathSync(folder) + sep) && stats.isFile() && stats.size > 0;
  } catch {
    return false;
  }
}

/** Names the licence from the package's licence files, with a note that says so. */
export async function readLicenceText({
  folder,
  manifest,
}: Installed): Promise<{ licence: string; note: string }> {
  const named = fileNamedBy(licenceOf(manifest));
  const candidates = named
    ? [named]
    : readdirSync(folder).filter((name) => LICENCE_FILE.test(name) && !CODE_FILE.test(name));
  const files = candidates.filter((name) => isFileIn(folder, name)).sort();
  if (files.length === 0)
    throw new ToolFailure(named ? "the licence file that it names is missing" : "it has no licence file", {
      kind: "notFound",
    });
  const matches = await Promise.all(files.map((name) => matchLicence(readText(join(folder, name)))));
  const notes = matches.map((match, index) =>
    match
      ? `${files[index]} is a ${match.percent}% match`
      : `read ${files[index]}: it matches no standard licence`,
  );
  return {
    licence: [...new Set(matches.map((match) => match?.id ?? "custom"))].join(", "),
    note: notes.join("; "),
  };
}
