/** The run that is kept in tests/fixtures/stored. Every fixture there must still finish with these tools. */
import { agentOf, http, reader, step, writer } from "./scenario.js";

export const input = {
  objective: "Book a seat to Oslo",
  plan: {
    steps: [
      step("fare", "railFare", { to: "Oslo" }),
      step("seat", "reserve", { fare: "{{fare.id}}" }),
      step("payment", "pay", { seat: "{{seat.number}}", amount: "{{fare.price}}" }),
    ],
  },
};

const byCoach = {
  name: "byCoach",
  detour: ({ remaining }) => ({ steps: [step("fare", "coachFare", { to: "Oslo" }), ...remaining] }),
};

export function storedRunOptions() {
  const tools = {
    railFare: reader("railFare", [http(404)]),
    coachFare: reader("coachFare", [{ id: "C7", price: 42 }]),
    reserve: writer("reserve", [{ number: "12A" }]),
    pay: writer("pay", [{ receipt: "R1" }], { approval: true }),
  };
  return { tools, options: { tools: Object.values(tools), planners: [byCoach] } };
}

export function storedRunAgent({ checkpointer, store }) {
  const { tools, options } = storedRunOptions();
  return { tools, agent: agentOf({ ...options, checkpointer, store }) };
}
