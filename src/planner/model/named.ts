import type { LanguageModelLike } from "@langchain/core/language_models/base";
import { UserError } from "../../core/errors.js";

// "mistral" is left out: "mistral:7b" is the name of an Ollama model.
const OTHER_PROVIDERS = new Set([
  "anthropic",
  "aws",
  "azure",
  "azure_openai",
  "bedrock",
  "bedrock_converse",
  "cerebras",
  "cohere",
  "deepseek",
  "fireworks",
  "google",
  "google-genai",
  "google-vertexai",
  "google-vertexai-web",
  "google_genai",
  "google_vertexai",
  "groq",
  "mistralai",
  "ollama",
  "openrouter",
  "perplexity",
  "together",
  "xai",
]);

/** The name to send to the server. Only a known prefix is a provider; "qwen2.5:1.5b" is one name. */
export function modelName(written: string, option: string): string {
  const name = written.trim().replace(/^openai:/i, "");
  if (name === "") {
    throw new UserError(
      `\`${option}\` is an empty name. Give a name such as "gpt-4.1-mini", or a chat model.`,
    );
  }
  const prefix = /^([\w-]+):/.exec(written.trim())?.[1]?.toLowerCase();
  if (prefix !== undefined && OTHER_PROVIDERS.has(prefix)) {
    throw new UserError(
      `\`${option}\` is "${written}", but a name always means chat completions at OPENAI_BASE_URL. ` +
        `For ${prefix}, pass an instance of its LangChain chat model, such as \`await initChatModel("${written}")\`.`,
    );
  }
  return name;
}

export async function namedModel(name: string): Promise<LanguageModelLike> {
  const baseURL = process.env.OPENAI_BASE_URL || undefined;
  // Local servers need no key, but the client will not start without one.
  const apiKey = process.env.OPENAI_API_KEY || (baseURL && "no-key");
  if (!apiKey) {
    throw new UserError(
      `\`model\` is the name "${name}", but neither OPENAI_API_KEY nor OPENAI_BASE_URL is set. ` +
        "Set the key for OpenAI or the URL of a compatible server, or pass a chat model.",
    );
  }
  // ChatOpenAI would send some names to /responses, which few other servers have.
  const { ChatOpenAICompletions } = await importOpenAI();
  return new ChatOpenAICompletions({ model: name, apiKey, maxRetries: 0, configuration: { baseURL } });
}

async function importOpenAI(): Promise<typeof import("@langchain/openai")> {
  try {
    return await import("@langchain/openai");
  } catch (cause) {
    throw new UserError(
      "`model` is a name, which needs @langchain/openai, and that could not be loaded. " +
        "Run `npm install @langchain/openai` (on Node 20, `@langchain/openai@1.5.8`), or pass a chat model.",
      { cause },
    );
  }
}
