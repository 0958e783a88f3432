import type { Callbacks } from "@langchain/core/callbacks/manager";
import type { RunnableConfig } from "@langchain/core/runnables";

const STREAMERS = [
  "event_stream_tracer",
  "log_stream_tracer",
  "StreamMessagesHandler",
  "StreamProtocolMessagesHandler",
];

const streams = (handler: object): boolean => "name" in handler && STREAMERS.includes(String(handler.name));

function withoutStreamers(callbacks: Callbacks | undefined): Callbacks {
  if (!callbacks || Array.isArray(callbacks)) return (callbacks ?? []).filter((handler) => !streams(handler));
  const copy = callbacks.copy();
  for (const handler of callbacks.handlers.filter(streams)) copy.removeHandler(handler);
  return copy;
}

/**
 * The config for work that is not for the caller's eyes: plans, child agents, and answers that are held back.
 * It reaches no stream, not even a parent graph's, while tracers and other callbacks still see it.
 */
export function hidden<T extends RunnableConfig>(config: T): T {
  return {
    ...config,
    callbacks: withoutStreamers(config.callbacks),
    tags: [...(config.tags ?? []), "nostream"],
  };
}
