import npa from "npm-package-arg";
import semver from "semver";

/** A package that a registry serves. Under an alias, `name` is the real one. */
export interface Published {
  name: string;
  /** A version, a range or a tag. */
  wanted: string;
}

/** Nothing for git, files, URLs and other tools' protocols: a registry's package of that name is another one. */
export function publishedAs(name: string, spec: string): Published | undefined {
  try {
    const parsed = npa.resolve(name, spec.trim() || "*");
    const target = parsed.type === "alias" ? (parsed as npa.AliasResult).subSpec : parsed;
    return target.registry && target.name
      ? { name: target.name, wanted: target.fetchSpec ?? "*" }
      : undefined;
  } catch {
    return undefined;
  }
}

/** Whether a version can be the one that is wanted. A tag can point anywhere. */
export function fits(version: string | null, wanted: string): boolean {
  if (wanted === "*" || semver.validRange(wanted, { loose: true }) === null) return true;
  return version !== null && semver.satisfies(version, wanted, { loose: true });
}

/** Names become paths and URLs. */
export function isPackageName(name: string): boolean {
  return /^(@[\w.~!*'()-]+\/)?[\w~!*'()-][\w.~!*'()-]*$/.test(name);
}
