import type { LanguageModelLike } from "@langchain/core/language_models/base";
import { mergeConfigs, type RunnableConfig } from "@langchain/core/runnables";
import { UserError } from "../../core/errors.js";
import { isRecord } from "../../core/json.js";
import { modelName, namedModel } from "./named.js";

/** A model with its wrappers taken off, and the settings that they carried. */
export interface Target {
  model: LanguageModelLike;
  config: RunnableConfig;
  timeoutMs: number;
}

/** One entry of the `model` option. */
export interface Candidate {
  label: string;
  open(config: RunnableConfig): Promise<Target>;
}

const DEFAULT_TIMEOUT_MS = 10 * 60_000;

export function candidates(option: unknown): Candidate[] {
  if (Array.isArray(option) && option.length === 0) {
    throw new UserError("`model` is an empty list. Give at least one model, or leave the option out.");
  }
  const all = Array.isArray(option)
    ? Array.from(option, (entry, index) => candidate(entry, `model[${index}]`))
    : [candidate(option, "model")];
  // The same model at two hosts is a common list, and giving up on one must not drop the other.
  return all.map((entry, index) =>
    all.findIndex(({ label }) => label === entry.label) === index
      ? entry
      : { ...entry, label: `${entry.label} #${index + 1}` },
  );
}

function candidate(entry: unknown, option: string): Candidate {
  if (typeof entry === "string") {
    const name = modelName(entry, option);
    return { label: name, open: async (config) => unwrap(await namedModel(name), {}, config) };
  }
  if (isRecord(entry) && typeof entry.invoke === "function" && !isToolOrGraph(entry)) {
    return { label: labelOf(entry), open: (config) => unwrap(entry, {}, config) };
  }
  const fix =
    entry instanceof Promise
      ? "It is a promise: await it first."
      : 'Pass a LangChain chat model such as `new ChatOpenAI(…)`, a name such as "gpt-4.1-mini", or a list of these.';
  throw new UserError(`\`${option}\` is not a chat model. ${fix}`);
}

function isToolOrGraph(entry: Record<string, unknown>): boolean {
  return (
    entry.lg_is_pregel === true || (Array.isArray(entry.lc_namespace) && entry.lc_namespace[1] === "tools")
  );
}

export function modelType(model: object): string | undefined {
  return "_llmType" in model && typeof model._llmType === "function" ? model._llmType() : undefined;
}

function labelOf(model: Record<string, unknown>): string {
  if (isRecord(model.bound)) return labelOf(model.bound);
  const configured = isRecord(model._defaultConfig) ? model._defaultConfig.model : undefined;
  const names = [model.model, model.modelName, configured, modelType(model)];
  return names.find((name): name is string => typeof name === "string" && name !== "") ?? "model";
}

/** Retries can be switched off, and modes chosen, only on the model itself. */
async function unwrap(wrapped: object, outer: RunnableConfig, run: RunnableConfig): Promise<Target> {
  const model = wrapped as Record<string, unknown>;
  if (isBinding(model)) {
    const own = mergeConfigs(model.config as RunnableConfig, outer, model.kwargs as RunnableConfig);
    return unwrap(model.bound as object, own, run);
  }
  // What initChatModel returns builds the real model for each call; older versions name the method `_model`.
  const build = "_configurableFields" in model ? (model._getModelInstance ?? model._model) : undefined;
  if (typeof build === "function") {
    return unwrap(
      await build.call(model, mergeConfigs(outer, { configurable: run.configurable })),
      outer,
      run,
    );
  }
  // ChatOpenAI's withConfig keeps its settings here, where our own tags and callbacks would replace them.
  const { timeout, ...config } = mergeConfigs(model.defaultOptions as RunnableConfig | undefined, outer);
  const client = [model.clientConfig, model.clientOptions].find(isRecord);
  const timeouts = [timeout, model.timeout, client?.timeout];
  const timeoutMs =
    timeouts.find((ms): ms is number => typeof ms === "number" && ms > 0) ?? DEFAULT_TIMEOUT_MS;
  return { model: wrapped as LanguageModelLike, config, timeoutMs };
}

function isBinding({ bound, configFactories }: Record<string, unknown>): boolean {
  return isRecord(bound) && !configFactories && (modelType(bound) !== undefined || isBinding(bound));
}
