import type { DetourEvent } from "../core/events.js";
import { clip } from "../core/json.js";
import type { Step } from "../core/shapes.js";

// The lines are state, which some checkpointers store again at every superstep.
const MOST_LINES = 40;
const LONGEST_LINE = 240;

function stepLine({ id, tool, args, forEach }: Step): string {
  return `  ${id}: ${tool}(${JSON.stringify(args)})${forEach ? ` for each of ${forEach}` : ""}`;
}

function* linesOf(event: DetourEvent): Generator<string> {
  switch (event.type) {
    case "plan":
      yield `plan: ${event.steps.length} steps for ${event.goals.length} goals${event.more ? ", then more" : ""}`;
      for (const step of event.steps.slice(0, MOST_LINES)) yield stepLine(step);
      return;
    case "stepEnd":
      if (event.status === "undone") yield `undone ${event.step}`;
      if (event.status === "done")
        yield `done ${event.step}${"preview" in event ? `: ${JSON.stringify(event.preview)}` : ""}`;
      return;
    case "retry":
      yield `retry ${event.step} in ${event.delayMs} ms: ${event.message}`;
      return;
    case "failure":
      yield `failed ${event.failure.step} (${event.failure.kind}): ${event.failure.message}`;
      return;
    case "detour":
      yield `detour ${event.detour.outcome} for ${event.detour.goal}, by ${event.detour.planner}: ${event.detour.why}`;
      for (const step of event.detour.steps.slice(0, MOST_LINES)) yield stepLine(step);
      return;
    case "bestEffort":
      yield `best effort for ${event.goal}: ${event.why}`;
      if (event.defaulted.length > 0) yield `  defaulted: ${event.defaulted.join(", ")}`;
      if (event.skipped.length > 0) yield `  skipped: ${event.skipped.join(", ")}`;
      return;
    case "report":
      yield `${event.report.status} (${event.report.stopReason})`;
      return;
    case "stepStart":
      return;
  }
}

/** What a node did, in a few lines for its update in Studio. */
export class Activity {
  private readonly kept: string[] = [];
  private leftOut = 0;

  add(event: DetourEvent): void {
    if (event.type === "stepStart") return;
    if (this.kept.length >= MOST_LINES) this.leftOut += 1;
    else for (const line of linesOf(event)) this.kept.push(clip(line, LONGEST_LINE));
  }

  get lines(): string[] {
    return this.leftOut > 0 ? [...this.kept, `… and ${this.leftOut} more events`] : this.kept;
  }
}
