import type { Mode } from "../fault-modes.js";
import type { ToolEntry } from "./data.js";

export type Outage = Mode & { down: readonly string[] };

/** What really happens in one run. Scores come from here, never from the agent's own account. */
export class World {
  readonly facts: Record<string, string>;
  /** Of the good calls. */
  cost = 0;
  calledAgain = 0;
  /** Calls that lacked a needed type. */
  wrongCalls = 0;
  readonly struck = new Set<string>();
  private readonly finished = new Set<string>();
  private readonly typeOfToken = new Map<unknown, string>();

  constructor(
    given: readonly string[],
    private readonly outage?: Outage,
  ) {
    this.facts = this.issue(given, "given");
  }

  holds(type: string, token: unknown): boolean {
    return this.typeOfToken.get(token) === type;
  }

  call({ name, needs, provides, cost }: ToolEntry, args: Record<string, unknown>): Record<string, unknown> {
    if (!needs.every((type) => this.holds(type, args[type]))) {
      this.wrongCalls += 1;
      throw Object.assign(new Error("Bad Request"), { status: 400 });
    }
    const { outage } = this;
    if (outage?.down.includes(name) && (outage.lasts === "permanent" || !this.struck.has(name))) {
      this.struck.add(name);
      // The same error in both modes, so that its words do not give away whether it lasts.
      if (outage.kind === "error") throw Object.assign(new Error("Service Unavailable"), { status: 503 });
      return Object.fromEntries(provides.map((type) => [type, null]));
    }
    if (this.finished.has(name)) this.calledAgain += 1;
    this.finished.add(name);
    this.cost += cost;
    return this.issue(provides, name);
  }

  private issue(types: readonly string[], source: string): Record<string, string> {
    const tokens = types.map((type): [string, string] => [type, `${type} from ${source}`]);
    for (const [type, token] of tokens) this.typeOfToken.set(token, type);
    return Object.fromEntries(tokens);
  }
}
