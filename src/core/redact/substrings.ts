import type { Span } from "./spans.js";

/** A shorter value would match ordinary words and numbers. */
export const SHORTEST = 6;

const BASE = 0x01000193;

interface Size {
  length: number;
  /** `BASE` to the power of `length`. */
  shift: number;
}

/**
 * Finds many strings in one pass, by rolling hashes (Rabin-Karp). Unlike one large pattern, it needs no
 * rebuilding when a string is added, and strings with a common prefix cost no more than one for each length.
 */
export class SubstringSet {
  readonly #byHash = new Map<number, string[]>();
  readonly #sizesByHead = new Map<number, Size[]>();
  // Spares nearly every position the look-up in the map.
  #heads: Uint8Array | undefined;

  get isEmpty(): boolean {
    return this.#byHash.size === 0;
  }

  add(member: string): void {
    const { length } = member;
    const hash = hashOf(member);
    const same = this.#byHash.get(hash) ?? [];
    if (length < SHORTEST || same.includes(member)) return;
    this.#byHash.set(hash, [...same, member]);

    const head = hashOf(member.slice(0, SHORTEST));
    const sizes = this.#sizesByHead.get(head) ?? [];
    if (!sizes.some((size) => size.length === length)) sizes.push({ length, shift: power(length) });
    this.#sizesByHead.set(head, sizes);
    this.#heads ??= new Uint8Array(1 << 16);
    this.#heads[head & 0xffff] = 1;
  }

  /** Where the members occur, in order, with overlapping ones joined. */
  find(text: string): Span[] {
    const spans: Span[] = [];
    const heads = this.#heads;
    if (!heads || text.length < SHORTEST) return spans;
    const headShift = power(SHORTEST);
    let prefixes: Int32Array | undefined;
    let head = hashOf(text.slice(0, SHORTEST));
    for (let start = 0; ; start++) {
      const sizes = heads[head & 0xffff] ? this.#sizesByHead.get(head) : undefined;
      if (sizes) {
        prefixes ??= prefixHashes(text);
        this.#matchAt(text, start, sizes, prefixes, spans);
      }
      if (start + SHORTEST >= text.length) return spans;
      head =
        (extend(head, text.charCodeAt(start + SHORTEST)) - Math.imul(text.charCodeAt(start), headShift)) | 0;
    }
  }

  #matchAt(text: string, start: number, sizes: Size[], prefixes: Int32Array, spans: Span[]): void {
    for (const { length, shift } of sizes) {
      const end = start + length;
      const last = spans.at(-1);
      if (end > text.length || (last && end <= last[1])) continue;
      const members = this.#byHash.get(((prefixes[end] ?? 0) - Math.imul(prefixes[start] ?? 0, shift)) | 0);
      if (!members) continue;
      // Inside a match the hash is trusted, since comparing at every overlap would be quadratic.
      if (last && start < last[1]) last[1] = end;
      else if (members.includes(text.slice(start, end))) spans.push([start, end]);
    }
  }
}

function extend(hash: number, code: number): number {
  return (Math.imul(hash, BASE) + code) | 0;
}

function hashOf(text: string): number {
  let hash = 0;
  for (let at = 0; at < text.length; at++) hash = extend(hash, text.charCodeAt(at));
  return hash;
}

function prefixHashes(text: string): Int32Array {
  const hashes = new Int32Array(text.length + 1);
  for (let at = 0; at < text.length; at++) hashes[at + 1] = extend(hashes[at] ?? 0, text.charCodeAt(at));
  return hashes;
}

function power(exponent: number): number {
  let result = 1;
  for (let done = 0; done < exponent; done++) result = Math.imul(result, BASE);
  return result;
}
