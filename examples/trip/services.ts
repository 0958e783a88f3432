import { type Routes, serve } from "./serve.js";
import { type Charge, type Entry, type Receipt, type Service, totalOf, type Urls } from "./shapes.js";

export interface Hooks {
  log(service: Service, text: string): void;
  /** Runs after a charge is applied and before the reply is sent. */
  charged(): Promise<void>;
}

export interface Services {
  urls: Urls;
  entries: Entry[];
  close(): void;
}

const FARES: Record<"hotel" | "flight", Record<string, number>> = {
  hotel: { Friday: 120, Saturday: 140 },
  flight: { Saturday: 180 },
};

const receiptOf = ({ id, euros }: Entry): Receipt => ({ id, euros });

function enter(entries: Entry[], fields: Omit<Entry, "id">): Entry {
  const number = entries.filter(({ service }) => service === fields.service).length + 1;
  const entry = { id: `${fields.service.charAt(0).toUpperCase()}${number}`, ...fields };
  entries.push(entry);
  return entry;
}

function bookings(service: keyof typeof FARES, entries: Entry[], { log }: Hooks): Routes<{ day: string }> {
  return {
    POST: ({ body: { day } }) => {
      const euros = FARES[service][day];
      if (euros === undefined) {
        log(service, `${day} is sold out`);
        return [409, "Sold out"];
      }
      const entry = enter(entries, { service, status: "booked", day, euros });
      log(service, `booked ${entry.id} for ${day}, €${euros}`);
      return [201, receiptOf(entry)];
    },
    DELETE: ({ id }) => {
      const entry = entries.find((one) => one.service === service && one.id === id);
      if (!entry) return [404, "No such booking"];
      entry.status = "cancelled";
      log(service, `cancelled ${id}`);
      return [200, receiptOf(entry)];
    },
  };
}

function payments(entries: Entry[], { log, charged }: Hooks): Routes<Charge & { key: string }> {
  return {
    // A repeated key is charged again, so only the agent stands between the crash and a double charge.
    POST: async ({ body }) => {
      const { key } = body;
      const entry = enter(entries, { service: "payment", status: "charged", euros: totalOf(body), key });
      log("payment", `charged €${entry.euros} as ${entry.id}, under key ${key.slice(0, 8)}`);
      await charged();
      return [201, receiptOf(entry)];
    },
    GET: ({ id: key }) => {
      const entry = entries.find((one) => one.key === key);
      log("payment", `looked up key ${key.slice(0, 8)}: found ${entry?.id ?? "nothing"}`);
      return [200, entry ? receiptOf(entry) : null];
    },
  };
}

export async function startServices(hooks: Hooks): Promise<Services> {
  const entries: Entry[] = [];
  const hotel = await serve(bookings("hotel", entries, hooks));
  const flight = await serve(bookings("flight", entries, hooks));
  const payment = await serve(payments(entries, hooks));
  return {
    urls: { hotel: hotel.url, flight: flight.url, payment: payment.url },
    entries,
    close: () => {
      for (const server of [hotel, flight, payment]) server.close();
    },
  };
}
