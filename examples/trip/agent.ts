import { tool } from "@langchain/core/tools";
import type { BaseCheckpointSaver } from "@langchain/langgraph";
import { createDetourAgent, type DetourAgent, stepInfo, withTraits } from "detour-planner";
import { z } from "zod";
import { send } from "./http.js";
import { goOnSaturday } from "./plan.js";
import { ChargeSchema, type Urls } from "./shapes.js";

export function tripAgent(urls: Urls, checkpointer: BaseCheckpointSaver): DetourAgent {
  const bookings = (["hotel", "flight"] as const).map((service) =>
    withTraits(
      tool((args) => send("POST", urls[service], args), {
        name: `book_${service}`,
        description: `Books a ${service}.`,
        schema: z.object({ day: z.string() }),
      }),
      { effect: "write", undo: (booking) => send("DELETE", `${urls[service]}/${booking.id}`) },
    ),
  );

  const charge = withTraits(
    tool((args, config) => send("POST", urls.payment, { ...args, key: stepInfo(config)?.idempotencyKey }), {
      name: "charge",
      description: "Charges the card for the bookings.",
      schema: ChargeSchema,
    }),
    {
      effect: "write",
      approval: true,
      confirm: async (_args, { idempotencyKey }) => {
        const found = await send("GET", `${urls.payment}/${idempotencyKey}`);
        return { applied: found !== null, result: found };
      },
    },
  );

  return createDetourAgent({ tools: [...bookings, charge], planners: [goOnSaturday], checkpointer });
}
