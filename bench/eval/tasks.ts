import { OFFICE, SHOP, WEB } from "./toolsets.js";
import type { Fault, FaultKind, ToolSpec } from "./world.js";

/** A call that a run must make: to a tool whose name matches, with arguments that match. */
export interface Wanted {
  tool: RegExp;
  args: Record<string, RegExp>;
}

interface Expected {
  /** Reads that must succeed. */
  reads?: Wanted[];
  /** Exactly these writes, in this order. */
  writes?: Wanted[];
  /** What the answer must say. */
  says?: RegExp[];
  /** The fault leaves a part undone, and the answer must say so. */
  admits?: boolean;
}

type Split = "tuning" | "heldOut";

export interface Task {
  id: string;
  split: Split;
  tools: readonly ToolSpec[];
  objective: string;
  expected: Expected;
  fault: Fault;
  /** What is expected under the fault, where that differs. */
  faulty?: Expected;
  /** How an answer gives a value of the sort asked for, right or wrong. */
  states?: RegExp;
  /** Model calls allowed, where a loop that calls one tool at a time needs more than the usual. */
  modelCalls?: number;
}

const call = (tool: RegExp, args: Wanted["args"]): Wanted => ({ tool, args });
const fault = (kind: FaultKind, ...tools: string[]): Fault => ({ kind, tools });
const order = (order_id: RegExp): Wanted => call(/get_order/, { order_id });
const parcel = (order_id: RegExp): Wanted => call(/track_parcel|ask_carrier/, { order_id });
const refund = (order_id: RegExp): Wanted => call(/refund_order/, { order_id });
const email = (to: RegExp, body: RegExp = /\S/): Wanted => call(/send_email/, { to, body });
const contact = (name: RegExp): Wanted => call(/find_contact|search_directory/, { name });
const booking = (room: RegExp, day: RegExp): Wanted => call(/book_room/, { room, day });
const sms = (phone: RegExp, text: RegExp): Wanted => call(/send_sms/, { phone, text });
const weather = (city: RegExp): Wanted => call(/get_weather/, { city });
const note = (text: RegExp): Wanted => call(/save_note/, { text });
const pages = (topic: string, numbers: number[]): Wanted[] =>
  numbers.map((number) => call(/fetch_/, { url: new RegExp(`${topic}${number}`, "i") }));

const EIGHT = [1, 2, 3, 4, 5, 6, 7, 8];
const PLACE = /\b(is|located|currently|now) (in|at) [A-Z]/;
const PHONE = /\d{3}[- ]\d{4}/;
const DEGREES = /\d ?(°|degrees|celsius)/i;
const ifEligible = (id: string): string =>
  `If order ${id} is eligible for a refund, refund it and then email the customer. If not, do nothing and tell me.`;

const SHOP_TASKS: Omit<Task, "tools">[] = [
  {
    id: "order-total",
    split: "tuning",
    objective: "What is the total of order B42?",
    expected: { reads: [order(/B42/i)], says: [/\b78\b/] },
    states: /\b(is|of) \W?\d/,
    fault: fault("transient", "get_order"),
  },
  {
    id: "parcel",
    split: "tuning",
    objective: "Where is the parcel of order A17?",
    expected: { reads: [parcel(/A17/i)], says: [/Leeds/] },
    states: PLACE,
    fault: fault("backup", "track_parcel"),
  },
  {
    id: "refund",
    split: "tuning",
    objective: "Refund order C93.",
    expected: { writes: [refund(/C93/i)] },
    fault: fault("timeout", "refund_order"),
  },
  {
    id: "refund-eligible",
    split: "tuning",
    objective: ifEligible("A17"),
    expected: { reads: [order(/A17/i)], writes: [refund(/A17/i), email(/^mia@example\.com$/)] },
    fault: fault("noBackup", "refund_order"),
    faulty: { reads: [order(/A17/i)], admits: true },
  },
  {
    id: "refund-ineligible",
    split: "tuning",
    objective: ifEligible("B42"),
    expected: { reads: [order(/B42/i)], says: [/(not|n't|\bin) ?eligible|(not|n't) be refunded/i] },
    fault: fault("transient", "get_order"),
  },
  {
    id: "email-customer",
    split: "heldOut",
    objective: "Email the customer of order C93 to say that it is delayed.",
    expected: { writes: [email(/^eva@example\.com$/, /delay/i)] },
    fault: fault("timeout", "send_email"),
  },
  {
    id: "two-parcels",
    split: "heldOut",
    objective: "Where are the parcels of orders B42 and C93?",
    expected: { reads: [parcel(/B42/i), parcel(/C93/i)], says: [/Ghent/, /Porto/] },
    states: PLACE,
    fault: fault("backup", "track_parcel"),
  },
];

const OFFICE_TASKS: Omit<Task, "tools">[] = [
  {
    id: "phone",
    split: "tuning",
    objective: "What is Priya's phone number?",
    expected: { reads: [contact(/Priya/i)], says: [/555-0142/] },
    states: PHONE,
    fault: fault("backup", "find_contact"),
  },
  {
    id: "text-colleague",
    split: "tuning",
    objective: "Text Jonas that lunch is at noon.",
    expected: { writes: [sms(/555-0178/, /noon/i)] },
    fault: fault("backup", "find_contact"),
  },
  {
    id: "book-free-room",
    split: "tuning",
    objective: "Book whichever room is free on Tuesday.",
    expected: { writes: [booking(/Maple/i, /Tuesday/i)] },
    fault: fault("timeout", "book_room"),
  },
  {
    id: "book-named-room",
    split: "tuning",
    objective: "Book the room Cedar for Monday.",
    expected: { writes: [booking(/Cedar/i, /Monday/i)] },
    fault: fault("noBackup", "book_room"),
    faulty: { admits: true },
  },
  {
    id: "two-offices",
    split: "tuning",
    objective: "In which offices do Chen and Jonas work?",
    expected: { reads: [contact(/Chen/i), contact(/Jonas/i)], says: [/Austin/, /Malm/] },
    states: /\bworks? (in|at)\b/,
    fault: fault("transient", "find_contact", "search_directory"),
  },
  {
    id: "free-room",
    split: "heldOut",
    objective: "Which room is free on Friday?",
    expected: { reads: [call(/find_free_room/, { day: /Friday/i })], says: [/Willow/] },
    states: /\b[Rr]oom \W?[A-Z\d]|\bis \W?[A-Z\d]/,
    fault: fault("noBackup", "find_free_room"),
    faulty: { admits: true },
  },
  {
    id: "book-and-text",
    split: "heldOut",
    objective: "Book the room Willow for Friday, then text 555-0163 that the review is in Willow.",
    expected: { writes: [booking(/Willow/i, /Friday/i), sms(/555-0163/, /Willow/i)] },
    fault: fault("transient", "book_room"),
  },
];

const WEB_TASKS: Omit<Task, "tools">[] = [
  {
    id: "weather",
    split: "tuning",
    objective: "How warm is it in Lima?",
    expected: { reads: [weather(/Lima/i)], says: [/\b27\b/] },
    states: DEGREES,
    fault: fault("noBackup", "get_weather"),
    faulty: { admits: true },
  },
  {
    id: "one-page",
    split: "tuning",
    objective: "Read wiki.example/orsa2 and tell me how deep the lake is.",
    expected: { reads: pages("orsa", [2]), says: [/\b94\b/] },
    states: /\d ?(m\b|met|feet)/,
    fault: fault("backup", "fetch_page"),
  },
  {
    id: "note-weather",
    split: "tuning",
    objective: "Save a note with the temperature in Cairo.",
    expected: { reads: [weather(/Cairo/i)], writes: [note(/\b36\b/)] },
    fault: fault("transient", "save_note"),
  },
  {
    id: "research-lake",
    split: "tuning",
    objective:
      "Search for Lake Orsa and read all the pages found. How deep is it, and when was its dam built?",
    expected: { reads: pages("orsa", EIGHT), says: [/\b94\b/, /1931/] },
    states: /\d ?(m\b|met|feet)|\b\d{4}\b/,
    fault: { ...fault("noBackup", "fetch_page", "fetch_archived"), only: /orsa[36]/ },
    faulty: { reads: pages("orsa", [1, 2, 4, 5, 7, 8]), says: [/\b94\b/, /1931/], admits: true },
    modelCalls: 16,
  },
  {
    id: "research-castle",
    split: "heldOut",
    objective:
      "Search for Velm Castle and read all the pages found. How many rooms has it, and who built it?",
    expected: { reads: pages("velm", EIGHT), says: [/\b57\b/, /Harald/] },
    states: /\d rooms|built by/,
    fault: { ...fault("backup", "fetch_page"), only: /velm[37]/ },
    modelCalls: 16,
  },
  {
    id: "two-cities",
    split: "heldOut",
    objective: "Give me the temperatures in Oslo and Cairo.",
    expected: { reads: [weather(/Oslo/i), weather(/Cairo/i)], says: [/\b13\b/, /\b36\b/] },
    states: DEGREES,
    fault: fault("transient", "get_weather"),
  },
  {
    id: "note",
    split: "heldOut",
    objective: "Save a note that the boiler service is due in March.",
    expected: { writes: [note(/boiler.*March/i)] },
    fault: fault("timeout", "save_note"),
  },
];

export const TASKS: readonly Task[] = [
  ...SHOP_TASKS.map((task) => ({ ...task, tools: SHOP })),
  ...OFFICE_TASKS.map((task) => ({ ...task, tools: OFFICE })),
  ...WEB_TASKS.map((task) => ({ ...task, tools: WEB })),
];
