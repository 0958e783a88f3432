import semver from "semver";
import { type Fields, isFields, textOf } from "./json-file.js";

/** Null for a local package that has none. npm reads "v1.0.0" as "1.0.0". */
export function versionOf({ version }: Fields): string | null {
  const written = textOf(version);
  return written === undefined ? null : (semver.clean(written, { loose: true }) ?? written);
}

function nameOf(licence: unknown): string | undefined {
  return isFields(licence) ? (textOf(licence.type) ?? textOf(licence.name)) : textOf(licence);
}

/** The licence as declared, in today's form or a legacy one. A list does not say whether it means AND or OR. */
export function licenceOf({ license, licenses, licence }: Fields): string | undefined {
  return [license, licenses, licence]
    .map((field) => [...new Set([field].flat().flatMap((one) => nameOf(one) ?? []))].join(", "))
    .find((names) => names !== "");
}

/** The file that a declaration such as "SEE LICENSE IN EULA.txt" points to. */
export function fileNamedBy(licence: string | undefined): string | undefined {
  return /^see licen[cs]e in\s+<?(.+?)>?$/is.exec(licence ?? "")?.[1];
}
