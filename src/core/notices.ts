import type { Anomaly } from "./report.js";

const NOTICES = Symbol.for("detour-planner.notices");

/** Marks a tool, or a list of tools, with what every run that is given it must flag, such as a missing server. */
export function withNotices<T extends object>(carrier: T, anomalies: readonly Anomaly[]): T {
  return anomalies.length === 0 ? carrier : Object.assign(carrier, { [NOTICES]: anomalies });
}

/** The distinct notices of a list of tools and of its members. */
export function noticesOf(tools: readonly object[]): Anomaly[] {
  const all = [tools, ...tools].flatMap((carrier): Anomaly[] => Reflect.get(carrier, NOTICES) ?? []);
  return [...new Map(all.map((anomaly) => [anomaly.message, anomaly])).values()];
}
