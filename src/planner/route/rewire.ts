import { canonical } from "../../core/json.js";
import {
  formatReference,
  mapReferences,
  parsePath,
  type Reference,
  wholeReference,
} from "../../core/references.js";
import type { Step } from "../../core/shapes.js";
import type { ToolInfo } from "../../core/toolbox.js";
import type { Facts } from "./facts.js";

/** The fact of `tool` that a reference into its result reads, and the path that goes on from there. */
export function factRead(
  tool: ToolInfo,
  { path }: Reference,
): { fact: string; rest: Reference["path"] } | undefined {
  const matches = Object.entries(tool.provides).flatMap(([fact, text]) => {
    const prefix = parsePath(text) ?? [];
    return canonical(path.slice(0, prefix.length)) === canonical(prefix)
      ? [{ fact, rest: path.slice(prefix.length) }]
      : [];
  });
  return matches.sort((a, b) => a.rest.length - b.rest.length)[0];
}

/** What takes the place of a step that is gone. */
export interface Replacement {
  tool: ToolInfo;
  facts: Facts;
  /** A step whose tool provides the same facts at the same paths, so that any reference carries over. */
  twin?: string;
}

function redirect(reference: Reference, { tool, facts, twin }: Replacement): string | undefined {
  if (twin) return formatReference(twin, reference.path);
  const read = factRead(tool, reference);
  const source = read && facts.get(read.fact);
  const target = source?.over ? undefined : wholeReference(source?.template);
  return read && target ? formatReference(target.root, [...target.path, ...read.rest]) : undefined;
}

/** `step` with its references moved to the replacements; undefined if one of them cannot be moved. */
export function rewire(step: Step, replacements: ReadonlyMap<string, Replacement>): Step | undefined {
  let stuck = false;
  const move = (reference: Reference): string => {
    const replacement = replacements.get(reference.root);
    const moved = replacement ? redirect(reference, replacement) : reference.text;
    stuck ||= moved === undefined;
    return moved ?? reference.text;
  };
  const after = step.after?.flatMap((id) => {
    const replacement = replacements.get(id);
    if (!replacement) return [id];
    if (replacement.twin) return [replacement.twin];
    const steps = Object.keys(replacement.tool.provides).flatMap(
      (fact) => replacement.facts.get(fact)?.step ?? [],
    );
    stuck ||= steps.length === 0;
    return steps;
  });
  const moved: Step = { ...step, args: mapReferences(step.args, move) };
  if (after) moved.after = [...new Set(after)];
  if (step.forEach) moved.forEach = mapReferences(step.forEach, move);
  return stuck ? undefined : moved;
}
