/** Seeded randomness, so that a number names a whole case. */
export class Dice {
  private state: number;

  constructor(seed: number) {
    this.state = Math.imul(seed + 1, 0x9e3779b1);
  }

  next(): number {
    this.state = (this.state + 0x9e3779b9) | 0;
    let mixed = Math.imul(this.state ^ (this.state >>> 16), 0x21f0aaad);
    mixed = Math.imul(mixed ^ (mixed >>> 15), 0x735a2d97);
    return ((mixed ^ (mixed >>> 15)) >>> 0) / 2 ** 32;
  }

  int(least: number, most: number): number {
    return least + Math.floor(this.next() * (most - least + 1));
  }

  chance(odds: number): boolean {
    return this.next() < odds;
  }

  maybe<T>(odds: number, value: T): T | undefined {
    return this.chance(odds) ? value : undefined;
  }

  pick<T>(items: readonly T[]): T {
    return items[this.int(0, items.length - 1)] as T;
  }

  /** Between `least` and `most` different items. */
  some<T>(items: readonly T[], least: number, most: number): T[] {
    const left = [...items];
    return this.list(least, most, () => left.splice(this.int(0, left.length - 1), 1)).flat();
  }

  list<T>(least: number, most: number, make: (at: number) => T): T[] {
    return Array.from({ length: this.int(least, most) }, (_, at) => make(at));
  }
}

/** The seeds of a property test. `SEED` and `CASES` in the environment replay one case or try more. */
export function seeds(count: number): number[] {
  const { SEED, CASES } = process.env;
  return Array.from({ length: Number(CASES ?? (SEED ? 1 : count)) }, (_, at) => Number(SEED ?? 0) + at);
}
