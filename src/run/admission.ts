import type { Fault } from "../core/fault.js";
import type { JsonObject } from "../core/json.js";
import type { Tool } from "../core/toolbox.js";
import type { Observation } from "../memory/health.js";
import type { Call, Task } from "../memory/task.js";
import type { Visit } from "./visit.js";

/** Try again at `until`, or sooner if `onChange` fires. */
export interface Wait {
  until: number;
  onChange?(wake: () => void): () => void;
}

/** The `service` trait, else the host of a URL argument, else the tool. */
export function serviceOf({ info, traits }: Tool, args: JsonObject = {}): string {
  const isUrl = (value: unknown): value is string =>
    typeof value === "string" && /^https?:\/\/\S{1,2000}$/i.test(value) && URL.canParse(value);
  const url = traits.service === undefined ? Object.values(args).find(isUrl) : undefined;
  return traits.service ?? (url ? new URL(url).host : info.name);
}

const nameOf = ({ run }: Visit, task: Task, call: Call): string => `${run.id}/${task.number}/${call.element}`;

/** Whether the call's service can take it now: it goes, it waits, or it fails without being sent. */
export function admit(
  visit: Visit,
  task: Task,
  call: Call,
  service: string,
  key: string,
): Wait | Fault | undefined {
  const { health, retry, env } = visit.setup;
  const now = env.now();
  const held = (visit.run.heldUntil.get(service) ?? 0) - now;
  const refusal = { retryable: true, mayHaveApplied: false };
  if (held > 0 && held <= retry.maxDelayMs) return { until: now + held };
  if (held > 0)
    return {
      ...refusal,
      kind: "rateLimited",
      message: `Not sent: "${service}" asked for a wait of ${Math.ceil(held / 1000)} s`,
    };
  const admission = health.admit(service, nameOf(visit, task, call), { key, first: call.faults === 0 }, now);
  if (admission.type === "wait") return admission;
  const last = call.fault ? ` Its last attempt: ${call.fault.message}` : "";
  return admission.type === "down"
    ? { ...refusal, kind: "transient", message: `Not sent: "${service}" is down.${last}` }
    : undefined;
}

function observation(
  { run }: Visit,
  task: Task,
  call: Call,
  fault: Fault | undefined,
  name: string,
): Observation {
  if (!fault) return { type: call.state === "done" ? "alive" : "nothing" };
  // A missing record or a bad key is an answer, and shows that the service is up.
  if (["notFound", "invalidInput", "conflict", "auth"].includes(fault.kind)) return { type: "alive" };
  if (fault.kind !== "transient" && !fault.outage) return { type: "nothing" };
  // One goal's detours try variations of one thing, which is no fresh evidence.
  const source = task.added ? `${run.id}/${task.step.goal}` : name;
  return {
    type: "outage",
    source,
    key: call.key ?? "",
    retryAt: call.state === "ready" ? call.retryAt : undefined,
  };
}

/** Tells the service's breaker, and the call's siblings, how an admitted attempt went. */
export function observe(
  visit: Visit,
  task: Task,
  call: Call,
  service: string,
  fault: Fault | undefined,
): void {
  const { health, env } = visit.setup;
  const { heldUntil } = visit.run;
  const [name, now] = [nameOf(visit, task, call), env.now()];
  if (fault?.retryable && fault.retryAfterMs)
    heldUntil.set(service, Math.max(heldUntil.get(service) ?? 0, now + fault.retryAfterMs));
  health.observe(service, name, observation(visit, task, call, fault, name), now);
}
