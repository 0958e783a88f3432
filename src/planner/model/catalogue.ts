import { tool } from "@langchain/core/tools";
import { z } from "zod";
import { describeTool, type Tool, type ToolInfo } from "../../core/toolbox.js";
import { withTraits } from "../../core/traits.js";
import { signatureOf } from "./signature.js";

/** Up to this many tools are all described in full. */
export const MOST_DESCRIBED = 60;
const SHORTLIST = 40;
export const FIND_TOOLS = "find_tools";
const BUILT_IN = [FIND_TOOLS, "think"];

function wordsOf(text: string): Set<string> {
  const words =
    text
      .replace(/(\p{Ll})(\p{Lu})/gu, "$1 $2")
      .toLowerCase()
      .match(/\p{Script=Han}|[\p{L}\p{N}]+/gu) ?? [];
  return new Set(words.map((word) => word.replace(/(?<=...)(ing|e?s|ed|e)$/, "")));
}

/** The tools by how well they match `query`: rare words count most, and a tool that it names comes first. */
function ranked(tools: readonly ToolInfo[], query: string): ToolInfo[] {
  const wanted = wordsOf(query);
  const named = new Set(query.match(/[\w-]+(\.[\w-]+)*/g));
  const shared = tools.map(({ name, description, provides }) =>
    [...wordsOf(`${name} ${description} ${Object.keys(provides).join(" ")}`)].filter((word) =>
      wanted.has(word),
    ),
  );
  const counts = new Map<string, number>();
  for (const word of shared.flat()) counts.set(word, (counts.get(word) ?? 0) + 1);
  const scored = tools.map((info, at) => {
    const rarity = (shared[at] ?? []).reduce(
      (sum, word) => sum + Math.log(1 + tools.length / (counts.get(word) ?? 1)),
      0,
    );
    return { info, score: named.has(info.name) ? rarity + 1000 : rarity };
  });
  return scored.sort((a, b) => b.score - a.score).map(({ info }) => info);
}

function within(lines: readonly string[], room: number): string[] {
  let used = 0;
  return lines.filter((line, at) => {
    used += line.length + 2;
    return used <= room || at === 0;
  });
}

/** The tools for a prompt. With many, those that match `query` are described and the rest only named. */
export function catalogueOf(tools: readonly ToolInfo[], query: string, room: number): string {
  const full = tools.length <= MOST_DESCRIBED ? tools.map((info) => signatureOf(info)).join("\n") : undefined;
  if (full !== undefined && full.length <= room) return `Tools:\n${full}`;

  const builtIn = tools.filter(({ name }) => BUILT_IN.includes(name));
  const others = ranked(
    tools.filter(({ name }) => !BUILT_IN.includes(name)),
    query,
  );
  const lines = (brief: boolean): string[] =>
    [...others.slice(0, 1), ...builtIn, ...others.slice(1, brief ? MOST_DESCRIBED : SHORTLIST)].map((info) =>
      signatureOf(info, brief),
    );
  const detailed = lines(false);
  const described = detailed.join("\n").length <= room * 0.7 ? detailed : within(lines(true), room * 0.7);
  const text = described.join("\n");
  const rest = others.slice(Math.max(1, described.length - builtIn.length)).map(({ name }) => name);
  if (rest.length === 0) return `Tools:\n${text}`;
  const names = within(rest, Math.min(room - text.length, 2000 + text.length * 1.5));
  const unnamed = names.length < rest.length ? `, and ${rest.length - names.length} more` : "";
  return `Tools:\n${text}\nOther tools, which you may use too: ${names.join(", ")}${unnamed}.`;
}

/** The built-in tool with which a model looks up tools that the prompt has no room to describe. */
export function findTools(tools: readonly ToolInfo[]): Tool {
  const find = tool(
    ({ query }) =>
      ranked(tools, query)
        .slice(0, 8)
        .map((info) => signatureOf(info)),
    {
      name: FIND_TOOLS,
      description: 'Describes the tools that match some words or names. Use it with "more": true.',
      schema: z.object({ query: z.string() }),
    },
  );
  return describeTool(withTraits(find, { effect: "read", cost: 0 }));
}
