/** A way for a tool to fail in the benchmarks over data sets. */
export interface Mode {
  kind: "error" | "bad result";
  lasts: "transient" | "permanent";
}

export const MODES: readonly Mode[] = [
  { kind: "error", lasts: "transient" },
  { kind: "error", lasts: "permanent" },
  { kind: "bad result", lasts: "transient" },
  { kind: "bad result", lasts: "permanent" },
];
