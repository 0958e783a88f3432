import { callText, type Outcome } from "../job.js";
import type { Script } from "../model/reply.js";
import { addUpStock, followRecords, followSigns, traceDelivery } from "./scripts.js";
import { DELIVERY, digest, idOf, type ToolsetName, unitsIn } from "./tools.js";

export interface Case {
  title: string;
  tools: ToolsetName;
  objective: string;
  script: Script;
  /** What a right run does and says. */
  calls: string[];
  answer: string;
}

const upTo = (count: number): number[] => Array.from({ length: count }, (_, at) => at + 1);

export function chain(length: number): Case {
  return {
    title: `Chain of ${length}`,
    tools: "records",
    objective: `The list starts at ${idOf("record", 1)}. What is the stamp of the record at position ${length}?`,
    script: followRecords,
    calls: upTo(length).map((place) => callText("get_record", { id: idOf("record", place) })),
    answer: `The stamp is ${digest("stamp", length)}.`,
  };
}

export function maze(length: number): Case {
  return {
    title: `${length} steps, each chosen by reading`,
    tools: "rooms",
    objective: `Start in ${idOf("room", length)} and follow the signs through open doors. What is the word?`,
    script: followSigns,
    calls: upTo(length).map((place) => callText("read_sign", { id: idOf("room", place) })),
    answer: `The word is ${digest("word")}.`,
  };
}

function stock(title: string, count: number): Case {
  const warehouses = upTo(count).map((place) => `w${place}`);
  return {
    title,
    tools: "stock",
    objective: `How many units are there in these warehouses: ${warehouses.join(", ")}?`,
    script: addUpStock,
    calls: warehouses.map((id) => callText("get_stock", { id })),
    answer: `There are ${warehouses.reduce((sum, id) => sum + unitsIn(id), 0)} units.`,
  };
}

const delivery: Case = {
  title: `${DELIVERY.length} plain tools of unknown shapes`,
  tools: "delivery",
  objective: `Who manages the depot of the van with the parcel of the latest order of ${idOf("customer", 1)}?`,
  script: traceDelivery,
  calls: DELIVERY.map(([kind]) => callText(`get_${kind}`, { id: idOf(kind, 1) })),
  answer: `The manager is ${idOf("manager", 1)}.`,
};

export const FAVOUR_A_PEER = [
  stock("One call", 1),
  maze(10),
  stock("100 parallel calls, all needed", 100),
  delivery,
];

/** What is wrong with a run, if anything. Order needs no check: a dependent call's id comes from the one before. */
export function faultIn({ calls, answer }: Case, outcome: Outcome): string | undefined {
  if (outcome.ending) return `it ${outcome.ending}`;
  if (outcome.answer !== answer) return `it answers "${outcome.answer?.slice(0, 200)}", not "${answer}"`;
  const missing = calls.find((call) => !outcome.calls.includes(call));
  if (missing) return `it never calls ${missing}`;
  if (outcome.calls.length !== calls.length)
    return `it makes ${outcome.calls.length} calls, not ${calls.length}`;
  return undefined;
}
