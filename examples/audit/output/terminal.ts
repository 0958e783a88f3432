/** The audit prints a table of its own, and an example may use only what the package exports, so it escapes its own text. */

// Control characters drive a terminal, and bidirectional marks reorder what it shows.
const UNSAFE = /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu;

/** Text from packages, registries and models, made safe to print on one line. */
export function oneLine(text: string): string {
  return text.replace(/[\t\r\n]+/g, " ").replace(UNSAFE, "\ufffd");
}

export function safeJson(value: unknown): string {
  return JSON.stringify(value, null, 2).replace(UNSAFE, (character) =>
    character === "\n" ? character : `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** A longer cell overflows, so that one odd package does not widen every row. */
const WIDEST_COLUMN = 44;

export function table(rows: string[][]): string[] {
  const cells = rows.map((row) => row.map(oneLine));
  const widths = (cells[0] ?? []).map((_, column) =>
    cells.reduce((most, row) => {
      const width = row[column]?.length ?? 0;
      return width > WIDEST_COLUMN ? most : Math.max(most, width);
    }, 0),
  );
  return cells.map((row) =>
    row
      .map((cell, column) => cell.padEnd(widths[column] ?? 0))
      .join("  ")
      .trimEnd(),
  );
}
