/** What the scripted model may know: the body of one request, read as a real model would read it. */

export type Fields = Record<string, unknown>;

interface Message {
  role: string;
  content?: string | { text?: string }[] | null;
  tool_call_id?: string;
  tool_calls?: { id: string; function: { name: string; arguments: string } }[];
}

export interface ChatRequest {
  messages: Message[];
  tools?: unknown[];
  response_format?: { json_schema?: { name: string } };
}

/** A call that the prompt shows, with what came of it. */
export interface Seen {
  tool: string;
  args: Fields;
  text: string;
  /** Missing if the text is an error, or anything else that is not a whole JSON object. */
  result?: Fields;
}

export interface Sight {
  /** A tool loop asks for `calls`; the other three are this library's questions. */
  asked: "calls" | "plan" | "detour" | "answer";
  /** The text of the user's messages. */
  request: string;
  seen: Seen[];
  /** A reference to a field of a planned call's result, if plans are asked for and the prompt shows that field. */
  refer(call: { id: string; tool: string }, field: string): string | undefined;
}

function textOf({ content }: Message): string {
  return typeof content === "string" ? content : (content ?? []).map(({ text }) => text ?? "").join("");
}

function fieldsIn(text: string): Fields | undefined {
  try {
    const value = JSON.parse(text);
    return typeof value === "object" && value !== null ? value : undefined;
  } catch {
    return undefined;
  }
}

/** Some runtimes send a tool's error as `{ "error": … }`. */
function resultIn(text: string): Fields | undefined {
  const fields = fieldsIn(text);
  return fields && "error" in fields ? undefined : fields;
}

function seenInMessages(messages: readonly Message[]): Seen[] {
  const calls = new Map(
    messages.flatMap(({ tool_calls = [] }) => tool_calls.map((call) => [call.id, call.function])),
  );
  return messages.flatMap((message) => {
    const call = calls.get(message.tool_call_id ?? "");
    if (!call) return [];
    const text = textOf(message);
    return [{ tool: call.name, args: fieldsIn(call.arguments) ?? {}, text, result: resultIn(text) }];
  });
}

const RESULT_LINE = /^[^{\n]*?(\w+)\((\{.*?\})\)(?: \(\w+\))?: (.*)$/gm;
const FAILURE_LINE = /^step [\w-]+: (\{"tool".*)$/gm;

function seenInText(prompt: string): Seen[] {
  const results = [...prompt.matchAll(RESULT_LINE)].map(([, tool = "", args = "", text = ""]) => ({
    tool,
    args: fieldsIn(args) ?? {},
    text,
    result: resultIn(text),
  }));
  const failures = [...prompt.matchAll(FAILURE_LINE)].map(([, line = ""]) => {
    const { tool, args, kind, message } = fieldsIn(line) ?? {};
    return { tool: String(tool), args: args as Fields, text: JSON.stringify({ kind, message }) };
  });
  return [...results, ...failures];
}

function questionOf({ tools, response_format }: ChatRequest): Sight["asked"] {
  const name = response_format?.json_schema?.name;
  if (name === "plan" || name === "detour") return name;
  return tools ? "calls" : "answer";
}

export function sightOf(body: ChatRequest): Sight {
  const asked = questionOf(body);
  const said = (by: string): string =>
    body.messages
      .filter(({ role }) => role === by)
      .map(textOf)
      .join("\n");
  const [request, system] = [said("user"), said("system")];
  const seen = asked === "calls" ? seenInMessages(body.messages) : seenInText(request);
  const shows = (tool: string, field: string): boolean =>
    new RegExp(`^- ${tool}\\(.*\\) -> \\{(.*, )?${field}: `, "m").test(system) ||
    seen.some((one) => one.tool === tool && one.result?.[field] !== undefined);
  return {
    asked,
    request,
    seen,
    refer: ({ id, tool }, field) =>
      asked !== "calls" && shows(tool, field) ? `{{${id}.${field}}}` : undefined,
  };
}
