import { tool } from "@langchain/core/tools";
import { type DetourAgentOptions, type Planner, stepInfo, type Traits, withTraits } from "detour-planner";
import { z } from "zod";
import type { Payload } from "./books.js";
import type { ToolName } from "./scenario.js";

export type Post = (path: string, payload: Payload) => Promise<{ receipt?: string; amount?: number }>;

export function postTo(url: string, worker: string): Post {
  return async (path, payload) => {
    const response = await fetch(url + path, {
      method: "POST",
      headers: { "x-worker": worker },
      body: JSON.stringify(payload),
    });
    const body = await response.text();
    if (!response.ok) throw Object.assign(new Error(body), { status: response.status });
    return JSON.parse(body);
  };
}

const schema = z.object({
  order: z.string(),
  amount: z.number(),
  via: z.string(),
  previous: z.string().optional(),
});

export function toolsOn(post: Post): DetourAgentOptions["tools"] {
  const undo: Traits["undo"] = (_result, args) => post("/refund", args);
  const confirm: Traits["confirm"] = async (args) => {
    const result = await post("/lookup", args);
    return { applied: result.receipt !== undefined, result };
  };
  const traits: Record<ToolName, Traits> = {
    quote: { effect: "read" },
    charge: { effect: "write", undo },
    chargeConfirmed: { effect: "write", undo, confirm },
    chargeKeyed: { effect: "idempotent", undo },
    chargeApproved: { effect: "write", undo, approval: true },
  };
  return Object.entries(traits).map(([name, own]) => {
    const send = tool(
      (args, config) =>
        post(own.effect === "read" ? "/quote" : "/charge", {
          ...args,
          turn: Number(config.metadata?.detour_turn ?? 0),
          key: own.effect === "idempotent" ? stepInfo(config)?.idempotencyKey : undefined,
        }),
      { name, description: `Sends an order to the ledger (${name}).`, schema },
    );
    return withTraits(send, own);
  });
}

/** Sends whatever failed to the backup provider. It takes no care over writes in doubt: the library must. */
export const toBackup: Planner = {
  name: "toBackup",
  detour({ goal, failed, remaining }) {
    if (failed.some(({ args }) => args.via === "backup")) return undefined;
    const resent = failed.map((step) => ({ ...step, args: { ...step.args, via: "backup" } }));
    return { steps: [...resent, ...remaining.filter((step) => step.goal === goal.id)] };
  },
};

export interface Action {
  args: Payload;
  description: string;
}

/** Decides as a careful person would, looking a doubtful charge up first. */
export async function decide(post: Post, { args, description }: Action): Promise<object> {
  if (description.includes("MAY ALREADY HAVE HAPPENED")) {
    const message = await post("/lookup", args);
    if (message.receipt) return { type: "respond", message };
    return { type: description.includes("may still send it") ? "reject" : "approve" };
  }
  const { amount } = await post("/review", args);
  if (amount === undefined) return { type: "reject" };
  return amount === args.amount
    ? { type: "approve" }
    : { type: "edit", editedAction: { args: { ...args, amount } } };
}
