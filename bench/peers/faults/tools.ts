import { z } from "zod";
import type { Fields } from "../model/sight.js";
import type { ToolSpec } from "../runtimes/runtime.js";

/** How the tools that call the shop's service are written. */
export interface Client {
  /** They declare no effect and no result shape. */
  plain?: boolean;
  /** They ignore their abort signal. */
  deaf?: boolean;
  /** They give up on a request by themselves. */
  deadlineMs?: number;
  /** Their errors carry what LangChain's retry middleware reads: `retryAfterMs`, and its stamp on a 404. */
  hints?: boolean;
}

async function errorOf(response: Response, hints: boolean): Promise<Error> {
  const { status, headers } = response;
  const { message } = (await response.json()) as Fields;
  const error = Object.assign(new Error(`${status} ${message}`), {
    status,
    headers: Object.fromEntries(headers),
  });
  if (!hints) return error;
  if (status === 404) return (await import("@langchain/core/errors")).stampRetryable(error, false);
  return Object.assign(error, { retryAfterMs: 1000 * Number(headers.get("retry-after")) });
}

async function post(url: string, args: Fields, client: Client, signal?: AbortSignal): Promise<unknown> {
  // A timer of its own, since Node 20 can collect the signal of `AbortSignal.timeout` before it fires.
  const own = new AbortController();
  const giveUp = (): void => own.abort(new DOMException("The request timed out", "TimeoutError"));
  const timer = client.deadlineMs ? setTimeout(giveUp, client.deadlineMs) : undefined;
  try {
    const stop = timer || client.deaf ? own.signal : signal;
    const response = await fetch(url, { method: "POST", body: JSON.stringify(args), signal: stop });
    if (!response.ok) throw await errorOf(response, client.hints ?? false);
    return await (response.headers.get("content-type") === "application/json"
      ? response.json()
      : response.text());
  } finally {
    clearTimeout(timer);
  }
}

const SHOP = [
  ["get_order", "Gets an order.", "read"],
  ["get_price", "Gets the price of a product.", "read"],
  ["charge", "Charges the customer for an order.", "write"],
] as const;

export function shopTools(url: string, client: Client): ToolSpec[] {
  return SHOP.map(([name, description, effect]) => ({
    name,
    description,
    input: z.object({ id: z.string() }),
    ...(!client.plain && { effect, output: z.object({ value: z.string() }) }),
    run: (args, signal) => post(`${url}/tools/${name}`, args, client, signal),
  }));
}
