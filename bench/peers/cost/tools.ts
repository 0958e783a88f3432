/** Instant tools. Their ids and values are digests, so a script can only get them from a prompt. */
import { createHash } from "node:crypto";
import { z } from "zod";
import type { Fields } from "../model/sight.js";
import type { ToolSpec } from "../runtimes/runtime.js";

const RESULT_BYTES = 1024;
const FILLER = "Entered by the night shift and checked against the paper copy the next morning. ".repeat(14);

export const digest = (...parts: unknown[]): string =>
  createHash("sha256").update(parts.join()).digest("hex").slice(0, 8);
export const idOf = (kind: string, place: number): string => `${kind}-${place}-${digest(kind, place)}`;
export const unitsIn = (warehouse: unknown): number => Number.parseInt(digest(warehouse), 16) % 1000;

function placeOf(kind: string, id: unknown): number {
  const place = Number(String(id).split("-")[1]);
  if (id !== idOf(kind, place)) throw new Error(`There is no ${kind} ${id}.`);
  return place;
}

function padded(fields: Fields): Fields {
  return {
    ...fields,
    notes: FILLER.slice(0, RESULT_BYTES - JSON.stringify({ ...fields, notes: "" }).length),
  };
}

function declared(
  name: string,
  description: string,
  output: z.ZodRawShape,
  find: (id: unknown) => Fields,
): ToolSpec {
  return {
    name,
    description,
    effect: "read",
    input: z.object({ id: z.string() }),
    output: z.object({ ...output, notes: z.string() }),
    run: ({ id }) => padded(find(id)),
  };
}

/** Rooms count down to the one with the word. */
function sign(room: number): string {
  if (room === 1) return `The word is ${digest("word")}.`;
  const doors = [
    `${idOf("room", room - 1)} is open`,
    `room-${room - 1}-${digest("wall", room)} is bricked up`,
  ];
  return `Of the two doors, ${(unitsIn(room) % 2 ? doors : doors.toReversed()).join(" and ")}.`;
}

/** Each kind's result holds the id of the next, in a place of its own. */
export const DELIVERY: [kind: string, holding: (id: string) => Fields][] = [
  ["customer", (id) => ({ orders: { latest: id } })],
  ["order", (id) => ({ fulfilment: [{ ref: id }] })],
  ["parcel", (id) => ({ carried_by: id })],
  ["van", (id) => ({ base: { site: id } })],
  ["depot", (id) => ({ contact: id })],
];

export const TOOLSETS = {
  records: [
    declared(
      "get_record",
      "Gets a record of a linked list. `next` is the id of the record after it.",
      { position: z.number(), next: z.string(), stamp: z.string() },
      (id) => {
        const position = placeOf("record", id);
        return { position, next: idOf("record", position + 1), stamp: digest("stamp", position) };
      },
    ),
  ],
  rooms: [
    declared("read_sign", "Reads the sign in a room.", { sign: z.string() }, (id) => ({
      sign: sign(placeOf("room", id)),
    })),
  ],
  stock: [
    declared("get_stock", "Gets the stock of a warehouse.", { units: z.number() }, (id) => ({
      units: unitsIn(id),
    })),
  ],
  delivery: DELIVERY.map(([kind, holding], at) => ({
    name: `get_${kind}`,
    description: `Gets a ${kind} by its id.`,
    input: z.object({ id: z.string() }),
    run: ({ id }) => padded(holding(idOf(DELIVERY[at + 1]?.[0] ?? "manager", placeOf(kind, id)))),
  })),
} satisfies Record<string, ToolSpec[]>;

export type ToolsetName = keyof typeof TOOLSETS;
