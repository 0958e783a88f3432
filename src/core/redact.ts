import { findSecrets } from "./redact/find.js";
import { isInsideReference, REDACTED, replaceSpans, type Span } from "./redact/spans.js";
import { spellings } from "./redact/spellings.js";
import { SubstringSet } from "./redact/substrings.js";
import { findUnderName } from "./redact/values.js";
import { mapLeaves } from "./redact/walk.js";

export { REDACTED };

const MOST_REMEMBERED = 2000;
const LONGEST_REMEMBERED = 4096;

/** Takes credentials out of text and JSON: by key name, by pattern, and by values that it has seen before. */
export class Redactor {
  readonly #learnt = new SubstringSet();
  /** A result is looked at for its event, for each prompt and for the report, and its keys recur in the next. */
  readonly #innocent = new Set<string>();

  /** Without `learnsWords`, a value such as "postgres" is not remembered, since results hold it innocently. */
  constructor(private readonly options: { learnsWords: boolean } = { learnsWords: true }) {}

  /** Remembers the credentials in `value`, so that they are removed wherever they turn up later. */
  learn(value: unknown): void {
    mapLeaves(value, (leaf, name) => {
      const text = String(leaf);
      const spans = [...(name === undefined ? [] : findUnderName(name, text)), ...this.#findByLook(text)];
      for (const [start, end] of spans) {
        if (!this.options.learnsWords && /^[A-Za-z][a-z]{0,11}$/.test(text.slice(start, end))) continue;
        for (const spelling of spellings(text, start, end)) this.#learnt.add(spelling);
      }
      return leaf;
    });
  }

  text(text: string): string {
    // Both look at the original, since either replacement could hide half of a secret from the other.
    return replaceSpans(text, [...this.#findLearnt(text), ...this.#findByLook(text)]);
  }

  /** A redacted copy of `value`. */
  value<T>(value: T): T {
    const change = (leaf: string | number, name: string | undefined): string | number => {
      if (name !== undefined && findUnderName(name, String(leaf)).length > 0) return REDACTED;
      return typeof leaf === "string" ? this.text(leaf) : leaf;
    };
    return mapLeaves(value, change, (key) => this.text(key)) as T;
  }

  /** `value` without the learnt credentials, and otherwise as it is. With none learnt, it is not copied. */
  scrub<T>(value: T): T {
    if (this.#learnt.isEmpty) return value;
    const clean = (text: string): string => replaceSpans(text, this.#findLearnt(text));
    return mapLeaves(value, (leaf) => (typeof leaf === "string" ? clean(leaf) : leaf), clean) as T;
  }

  #findByLook(text: string): Span[] {
    if (this.#innocent.has(text)) return [];
    const spans = findSecrets(text);
    if (this.#innocent.size >= MOST_REMEMBERED) this.#innocent.clear();
    if (spans.length === 0 && text.length <= LONGEST_REMEMBERED) this.#innocent.add(text);
    return spans;
  }

  #findLearnt(text: string): Span[] {
    return this.#learnt.find(text).filter((span) => !isInsideReference(text, span));
  }
}
