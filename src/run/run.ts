import type { LangGraphRunnableConfig } from "@langchain/langgraph";
import { UserError } from "../core/errors.js";
import { Redactor } from "../core/redact.js";
import type { Report } from "../core/report.js";
import { apply } from "../memory/apply.js";
import type { Entry } from "../memory/entries.js";
import type { Journal } from "../memory/journal.js";
import { Ledger } from "../memory/ledger.js";
import { journalOf } from "./pregel.js";
import type { Setup } from "./setup.js";

/** One run as one invocation holds it: the ledger, and the journal that keeps it if there is a checkpointer. */
export class Run {
  readonly ledger = new Ledger();
  /** Knows every credential that the run has handled. */
  readonly redactor = new Redactor();
  /** Set once the checkpoints that name this run are known to be saved. */
  anchored?: Promise<void>;

  private constructor(
    readonly id: string,
    readonly journal: Journal | undefined,
  ) {}

  /** Takes the run over from whoever had it, and replays what its journal holds. */
  static async open(id: string, config: LangGraphRunnableConfig, { env }: Setup): Promise<Run> {
    const run = new Run(id, journalOf(config, id));
    for (const entry of (await run.journal?.claim(env.newId())) ?? []) run.absorb(entry);
    return run;
  }

  record(entry: Entry): void {
    this.absorb(entry);
    this.journal?.append(entry);
  }

  private absorb(entry: Entry): void {
    const known = this.ledger.tasks.length;
    apply(this.ledger, entry);
    if (entry.type === "begin") this.redactor.learn([entry.input.facts, entry.input.goals]);
    if (entry.type === "plan") this.redactor.learn(entry.revision.goals);
    if (entry.type === "proposal") this.redactor.learn(entry.detour.steps);
    for (const { step } of this.ledger.tasks.slice(known)) this.redactor.learn(step.args);
    if (entry.type !== "open") return;
    for (const { args } of this.ledger.task(entry.task).calls.values()) this.redactor.learn(args);
  }
}

/** Lives as long as one invocation of the graph, so that its nodes share a run without reading it again. */
export class Invocation {
  static readonly KEY = "__detour_invocation";
  /** The report, once the run has ended in this invocation. */
  report?: Report;
  private run?: Run;

  static of(config: LangGraphRunnableConfig): Invocation {
    return config.configurable?.[Invocation.KEY] ?? new Invocation();
  }

  get redactor(): Redactor | undefined {
    return this.run?.redactor;
  }

  async start(config: LangGraphRunnableConfig, setup: Setup): Promise<Run> {
    this.run = await Run.open(setup.env.newId(), config, setup);
    return this.run;
  }

  async resume(id: string, config: LangGraphRunnableConfig, setup: Setup): Promise<Run> {
    if (this.run?.id === id) return this.run;
    const run = await Run.open(id, config, setup);
    if (!run.ledger.begun) {
      throw new UserError(
        "This run's journal is not in the checkpointer, so it cannot go on without repeating work. " +
          "Resume it on the thread that it started on, or give the thread a new input.",
      );
    }
    this.run = run;
    return run;
  }

  /** Saves what an aborted node left unsaved. A failure here has already failed that node. */
  async end(): Promise<void> {
    await this.run?.journal?.save().catch(() => {});
  }

  /** Keeps the run out of traces and logs, which serialise the config. */
  toJSON(): string {
    return "[detour-planner invocation]";
  }
}
