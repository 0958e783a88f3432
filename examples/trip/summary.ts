import type { Report } from "detour-planner";
import type { Entry, Receipt } from "./shapes.js";
import type { Ending } from "./story.js";

type Step = Report["steps"][number];

const row = (held: string, said: string): string => `${held.padEnd(32)}${said}`.trimEnd();
const held = ({ id, service, status, euros }: Entry): string =>
  `${id} ${service.padEnd(8)}${status.padEnd(10)}€${euros}`;
const made = ({ result }: Step, { id }: Entry): boolean => (result as Receipt | undefined)?.id === id;

/** What the services hold beside what the report says. An entry that no step accounts for gets a row too. */
export function summary({ entries, report }: Ending): string {
  const steps = report.steps.map((step) => {
    const entry = entries.find((one) => made(step, one));
    return row(entry ? held(entry) : "-", `${step.id.padEnd(17)}${step.status}`);
  });
  const strays = entries.filter((entry) => !report.steps.some((step) => made(step, entry)));
  const charges = entries.filter(({ status }) => status === "charged").length;
  return [
    row("The services hold", "The report says"),
    ...steps,
    ...strays.map((entry) => row(held(entry), "-")),
    row(`${charges} ${charges === 1 ? "charge" : "charges"}`, `${"the run".padEnd(17)}${report.status}`),
  ].join("\n");
}
