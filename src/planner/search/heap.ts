interface Entry<T> {
  key: number;
  item: T;
}

/** A binary heap that gives out the item with the lowest key first. */
export class Heap<T> {
  private readonly entries: Entry<T>[] = [];
  private readonly breakTie: ((a: T, b: T) => number) | undefined;

  constructor(breakTie?: (a: T, b: T) => number) {
    this.breakTie = breakTie;
  }

  push(key: number, item: T): void {
    const { entries } = this;
    const entry = { key, item };
    let at = entries.length;
    while (at > 0) {
      const above = (at - 1) >> 1;
      const parent = entries[above];
      if (!parent || !this.precedes(entry, parent)) break;
      entries[at] = parent;
      at = above;
    }
    entries[at] = entry;
  }

  pop(): T | undefined {
    const { entries } = this;
    const last = entries.pop();
    if (entries.length === 0 || !last) return last?.item;
    const first = entries[0];
    let at = 0;
    for (let below = 1; below < entries.length; below = 2 * at + 1) {
      const left = entries[below];
      const right = below + 1 < entries.length ? entries[below + 1] : undefined;
      const child = left && right && this.precedes(right, left) ? right : left;
      if (!child || !this.precedes(child, last)) break;
      entries[at] = child;
      at = child === left ? below : below + 1;
    }
    entries[at] = last;
    return first?.item;
  }

  private precedes(a: Entry<T>, b: Entry<T>): boolean {
    if (a.key !== b.key || !this.breakTie) return a.key < b.key;
    return this.breakTie(a.item, b.item) < 0;
  }
}
