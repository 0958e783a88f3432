import type { Report } from "detour-planner";
import { LicenceFindingSchema, type Source, VersionFindingSchema } from "../findings.js";
import type { Dependency, Project } from "../sources/project.js";
import { groupBy } from "./group.js";

/** What the audit learnt of one dependency. Undefined is unknown; null is known to be absent. */
export interface Row {
  dependency: Dependency;
  goal: string;
  version?: string | null;
  licence?: string | null;
  sources: Source[];
  notes: string[];
  /** Why the licence is unknown. */
  problem?: string;
}

export function rowsOf({ dependencies }: Project, report: Report, goalIds: string[]): Row[] {
  const steps = groupBy(report.steps, ({ goal }) => goal);
  const failures = groupBy(report.failures, ({ goal }) => goal);
  const results = new Map(report.goals.map(({ id, result }) => [id, result]));
  return dependencies.map((dependency, index) => {
    const goal = goalIds[index] ?? "";
    const licensed = LicenceFindingSchema.safeParse(results.get(goal)).data;
    // The steps keep the version of a goal that never got its licence.
    const [versioned] = (steps.get(goal) ?? []).flatMap(
      ({ result }) => VersionFindingSchema.safeParse(result).data ?? [],
    );
    const found = [versioned, licensed].filter((finding) => finding !== undefined);
    const reasons = [...new Set(failures.get(goal)?.map(({ message }) => message))];
    const real = dependency.published?.name ?? dependency.name;
    const alias = real === dependency.name ? [] : [`alias of ${real}`];
    return {
      dependency,
      goal,
      version: found[0]?.version,
      licence: licensed?.licence,
      sources: [...new Set(found.map(({ source }) => source))],
      notes: [...alias, ...new Set(found.flatMap(({ note }) => note ?? []))],
      problem: licensed ? undefined : reasons.join("; ") || "the run stopped early",
    };
  });
}
