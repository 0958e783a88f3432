import { z } from "zod";

export type Service = "hotel" | "flight" | "payment";
export type Urls = Record<Service, string>;

const ReceiptSchema = z.object({ id: z.string(), euros: z.number() });
/** A service's reply to a booking or a charge. */
export type Receipt = z.infer<typeof ReceiptSchema>;

export const ChargeSchema = z.object({ bookings: z.array(ReceiptSchema) });
export type Charge = z.infer<typeof ChargeSchema>;

/** What a service holds. */
export interface Entry extends Receipt {
  service: Service;
  status: "booked" | "cancelled" | "charged";
  day?: string;
  key?: string;
}

export function totalOf({ bookings }: Charge): number {
  return bookings.reduce((sum, { euros }) => sum + euros, 0);
}
