import { UserError } from "../core/errors.js";
import { clip, type Json } from "../core/json.js";

export const MOST_BYTES = 16 * 1024 * 1024;
export const DEEPEST = 100;
export const TOO_DEEP = `nested deeper than ${DEEPEST} levels. Flatten it.`;

export type Path = readonly PropertyKey[];

/** A text with "\n" line ends, and what to call it in messages. */
export interface Source {
  name: string;
  text: string;
}

export interface Parsed {
  value: Json;
  /** Where `path` starts in the text, or the nearest thing around it that exists. */
  offsetOf(path: Path): number;
}

export function lineAt(text: string, offset: number): number {
  let line = 1;
  for (let at = text.indexOf("\n"); at >= 0 && at < offset; at = text.indexOf("\n", at + 1)) line++;
  return line;
}

export function refuse({ name, text }: Source, offset: number, cause: string): never {
  throw new UserError(`${name}:${lineAt(text, offset)}: ${cause}`);
}

/** Notes a key of an object in `seen`. Of two equal keys one would be lost, and so would `__proto__`. */
export function admitKey(source: Source, seen: Map<string, number>, key: string, offset: number): void {
  if (key === "__proto__") refuse(source, offset, 'the key "__proto__" is not allowed. Rename it.');
  const first = seen.get(key);
  if (first !== undefined) {
    const shown = JSON.stringify(clip(key, 60));
    refuse(source, offset, `the key ${shown} is also on line ${lineAt(source.text, first)}. Remove one.`);
  }
  seen.set(key, offset);
}

/** Refuses what is probably an id or a code, and would lose digits as a number. */
export function admitNumber(source: Source, value: number, spelling: string, offset: number): void {
  const rounded = /^[-+]?\d{16,}$/.test(spelling) && !Number.isSafeInteger(value);
  if (rounded || !Number.isFinite(value) || /^0\d+$/.test(spelling)) {
    refuse(source, offset, `${clip(spelling, 40)} cannot be kept as a number. Put it in quotes.`);
  }
}

/** Names a character that looks like a space or like nothing, as text copied from a page often has. */
export function invisibleIn(text: string): string | undefined {
  const found = /(?![ \t\n])[\s\p{Cf}\p{Cc}]/u.exec(text)?.[0];
  const point = found?.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0");
  return point && `there is an invisible character (U+${point}). Remove it, or type a plain space.`;
}
