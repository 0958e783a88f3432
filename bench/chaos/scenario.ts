import type { Plan } from "detour-planner";
import { between, pick, roll } from "./dice.js";

const TOOLS = ["quote", "charge", "chargeConfirmed", "chargeKeyed", "chargeApproved"] as const;
export type ToolName = (typeof TOOLS)[number];

/** One step, and how the world will treat it. */
export interface Order {
  /** Unique among all runs. The ledger books under it. */
  name: string;
  step: string;
  goal: string;
  tool: ToolName;
  amount: number;
  /** The step before it in its goal. */
  follows?: Order;
  /** The providers that turn it down. The main one alone forces a detour; both, best effort. */
  refusedBy: readonly string[];
  decision: "approve" | "edit" | "reject";
}

export interface Scenario {
  run: string;
  goals: { id: string; atomic: boolean }[];
  orders: Order[];
}

function orderOf(run: string, goal: string, position: number, follows: Order | undefined): Order {
  const step = `${goal}s${position}`;
  const name = `${run}.${step}`;
  const luck = roll(name, "refusal");
  return {
    name,
    step,
    goal,
    tool: pick(TOOLS, name, "tool"),
    amount: between(1, 500, name, "amount"),
    follows,
    refusedBy: luck < 0.08 ? ["main", "backup"] : luck < 0.23 ? ["main"] : [],
    decision: roll(name, "decision") < 0.7 ? "approve" : pick(["edit", "reject"], name, "objection"),
  };
}

/** One to three goals, each a chain of two to four steps. The run's name is its seed. */
export function scenarioOf(run: string): Scenario {
  const goals = Array.from({ length: between(1, 3, run, "goals") }, (_, n) => ({
    id: `g${n}`,
    atomic: roll(run, n, "atomic") < 0.35,
  }));
  const orders = goals.flatMap(({ id }) => {
    const chain: Order[] = [];
    while (chain.length < between(2, 4, run, id, "steps"))
      chain.push(orderOf(run, id, chain.length, chain.at(-1)));
    return chain;
  });
  return { run, goals, orders };
}

export function planOf({ goals, orders }: Scenario): Plan {
  const steps = orders.map(({ name, step, goal, tool, amount, follows }) => ({
    id: step,
    goal,
    tool,
    args: { order: name, amount, via: "main", ...(follows && { previous: `{{${follows.step}.receipt}}` }) },
  }));
  return { goals, steps };
}

/** The amount that a person allows for an order that needs approval, if any. */
export function allowedAmount({ decision, amount }: Order): number | undefined {
  return { approve: amount, edit: amount + 1000, reject: undefined }[decision];
}
