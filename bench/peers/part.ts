export interface Table {
  head: string[];
  rows: string[][];
  /** Printed under the table. */
  note?: string;
}

export interface Target {
  work: string;
  wanted: string;
  measured: string;
  met: boolean;
}

export interface Findings {
  tables: Table[];
  targets: Target[];
  /** The figures behind the tables, for `--json`. */
  data: unknown;
}

export interface PartOptions {
  /** Timed runs of each thing that is timed. */
  rounds: number;
  /** The numbers of the fault scenarios to run; all if there are none. */
  scenarios: readonly number[];
  progress(line: string): void;
}

/** One section of `npm run bench`. It runs compiled, in plain Node, and throws if a run gives a wrong result. */
export interface Part {
  title: string;
  /** Where `--write` puts its tables, from the repository's root. */
  page: string;
  /** Whether it needs the packages in bench/peers/package.json. */
  needsPeers: boolean;
  load(): Promise<(options: PartOptions) => Promise<Findings>>;
}
