/** The plan and the detour that a model would write, so that the example needs none. */
import type { Plan, Planner } from "detour-planner";

function stepsFor(day: string): Plan["steps"] {
  const [hotel, flight] = [`hotel-${day}`, `flight-${day}`];
  return [
    { id: hotel, tool: "book_hotel", args: { day } },
    { id: flight, tool: "book_flight", args: { day } },
    { id: "pay", tool: "charge", args: { bookings: [`{{${hotel}}}`, `{{${flight}}}`] } },
  ];
}

/** Atomic, so a rejected payment leaves nothing booked. */
export const PLAN: Plan = { goals: [{ id: "trip", atomic: true }], steps: stepsFor("Friday") };

export const goOnSaturday: Planner = {
  name: "goOnSaturday",
  detour: ({ failure }) =>
    failure.step === "flight-Friday"
      ? { why: "Friday's flight is sold out.", undo: ["hotel-Friday"], steps: stepsFor("Saturday") }
      : undefined,
};
