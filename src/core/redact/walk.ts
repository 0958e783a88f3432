import { put } from "../json.js";
import { isCredentialName, isDescriptiveName, isEverydayWord } from "./names.js";

/** `name` is the credential's name that the leaf stands under, if there is one. */
type Change = (leaf: string | number, name: string | undefined) => unknown;

/** A copy of `root` with its strings and numbers changed. It uses no recursion, so depth and cycles are safe. */
export function mapLeaves(root: unknown, change: Change, changeKey?: (key: string) => string): unknown {
  const pending: [source: object, copy: object, name: string | undefined][] = [];
  // An object met both under a credential's name and elsewhere needs a copy for each.
  const plainCopies = new Map<object, object>();
  const secretCopies = new Map<object, object>();

  function copyOf(value: unknown, name: string | undefined): unknown {
    if (typeof value === "string") return change(value, name);
    // Under a name such as `pass` or `tokens`, a small number is a count.
    if (typeof value === "number")
      return change(value, name && isEverydayWord(name) && value < 1e5 ? undefined : name);
    if (typeof value !== "object" || value === null) return value;
    if (value instanceof Date) return new Date(value);
    if (value instanceof URL) return change(value.href, name);
    const copies = name === undefined ? plainCopies : secretCopies;
    const known = copies.get(value);
    if (known) return known;
    const copy = Array.isArray(value) ? [] : {};
    copies.set(value, copy);
    pending.push([value, copy, name]);
    return copy;
  }

  const result = copyOf(root, undefined);
  for (let next = pending.pop(); next; next = pending.pop()) {
    const [source, copy, name] = next;
    if (Array.isArray(source) && Array.isArray(copy)) {
      const paired = name ?? pairName(source);
      for (const [at, part] of source.entries()) copy.push(copyOf(part, at === 1 ? paired : name));
      continue;
    }
    for (const [key, part] of Object.entries(source)) {
      put(copy, changeKey?.(key) ?? key, copyOf(part, nameUnder(source, key, name)));
    }
  }
  return result;
}

/** The header form `[name, value]`. A list of two field names, such as `["password", "email"]`, is not one. */
function pairName(list: unknown[]): string | undefined {
  const [name, value] = list;
  if (list.length !== 2 || typeof value !== "string" || !isName(name)) return undefined;
  const isField = /^[a-z_]{1,20}$/.test(value) && (isDescriptiveName(value) || isCredentialName(value));
  return isField ? undefined : name;
}

function nameUnder(holder: object, key: string, inherited: string | undefined): string | undefined {
  if (isCredentialName(key)) return key;
  if (key === "value" || key === "Value") {
    const { name, key: label, Name, Key } = holder as Record<string, unknown>;
    return [name, label, Name, Key].find(isName) ?? inherited;
  }
  return inherited === undefined || isDescriptiveName(key) ? undefined : inherited;
}

function isName(value: unknown): value is string {
  return typeof value === "string" && isCredentialName(value) && !value.includes(" ");
}
