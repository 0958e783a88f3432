import { dependenciesOf } from "../../core/references.js";
import type { Step } from "../../core/shapes.js";
import type { Task } from "../../memory/task.js";
import type { Knowledge } from "../seam.js";
import { scopeOf } from "./scope.js";

/** Tracks the `given` facts under one goal's new steps, so that other goals are not handed what rests on them. */
export class Sharing {
  private readonly added = new Map<string, string[]>();

  constructor(private readonly known: Knowledge) {}

  private underId(id: string): string[] {
    const task = this.known.ledger.current.get(id);
    return this.added.get(id) ?? (task ? scopeOf(this.known).givenUnder(task) : []);
  }

  private under(step: Step): string[] {
    const inherited = dependenciesOf(step).flatMap((id) => this.underId(id));
    return [...new Set([...scopeOf(this.known).givenIn(step), ...inherited])];
  }

  private within(names: readonly string[], old: Task): boolean {
    return names.length === 0 || names.every((name) => scopeOf(this.known).givenUnder(old).includes(name));
  }

  add(step: Step): void {
    this.added.set(step.id, this.under(step));
  }

  /** Whether every goal that read `old` may read `step` in its place. */
  mayRestate(old: Task, step: Step): boolean {
    return this.within(this.under(step), old);
  }

  /** The same, for the step that has this id. */
  mayReplace(old: Task, id: string): boolean {
    return this.within(this.underId(id), old);
  }
}
