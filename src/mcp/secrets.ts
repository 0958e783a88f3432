import { existsSync } from "node:fs";
import { isAbsolute } from "node:path";
import { replaceSpans } from "../core/redact/spans.js";
import { SubstringSet } from "../core/redact/substrings.js";
import { Redactor } from "../core/redact.js";

/** A shorter value is a port or a flag, unless its name says otherwise, and would match all over a message. */
const SHORTEST = 6;

/** What a server was given in its environment, headers and variables, to be kept out of messages. */
export class Secrets {
  readonly #byName = new Redactor();
  readonly #values = new SubstringSet();

  add(name: string, value: string): void {
    this.#byName.learn({ [name]: value });
    if (isAbsolute(value) && existsSync(value)) return;
    const parts = [value, value.replace(/^\w+ /, ""), ...value.split("\n")].map((part) => part.trim());
    for (const part of parts.filter(({ length }) => length >= SHORTEST)) {
      this.#values.add(part);
      this.#values.add(JSON.stringify(part).slice(1, -1));
      this.#values.add(encodeURIComponent(Buffer.from(part).toString()));
    }
  }

  hide(text: string): string {
    return this.#byName.text(replaceSpans(text, this.#values.find(text)));
  }
}
