import type { BaseMessage } from "@langchain/core/messages";
import { referencesOf } from "../../core/references.js";
import type { Anomaly, Summary } from "../../core/report.js";
import type { Task } from "../../memory/task.js";
import { argsOf } from "../../memory/task.js";
import type { Host } from "../seam.js";
import type { ModelClient } from "./client.js";
import { promptOf, roomLeft } from "./conversation.js";
import { ANSWERING } from "./instructions.js";
import { withoutThinking } from "./reply.js";
import { fence, type Line, paragraphs, show, showAll } from "./show.js";

const USUAL_ROOM = 200_000;

export const RESULT_CUT: Anomaly = {
  kind: "resultCut",
  message: "The results were too long for the model, so it wrote the answer from a part of them.",
};

/** The results that the answer rests on, and those that only fed other steps. */
function resultsOf({ ledger, redactor }: Host, report: Summary): { ends: Line[]; between: Line[] } {
  const call = (task: Task): string => `${task.step.tool}(${show(argsOf(task), 200, redactor).text})`;
  const sourceOf = (id: string): Task | undefined => ledger.resultTask(ledger.goal(id));
  const goals = report.goals.filter(({ result }) => result !== undefined);
  const sources = new Set(goals.map(({ id }) => sourceOf(id)));
  const read = new Set(ledger.finished.flatMap(({ step }) => referencesOf(step).map(({ root }) => root)));
  const others = ledger.finished.filter((task) => task.result && !sources.has(task));
  const line = (task: Task): Line => [
    `${call(task)}${task.onDefault ? " (not real: a default)" : ""}`,
    task.result?.value,
  ];
  const ofGoal = goals.map(({ id, status, result }): Line => {
    const source = sourceOf(id);
    const { description = id } = ledger.goal(id).goal;
    const name = goals.length > 1 || description !== id ? `${description}, ` : "";
    return [
      `${name}${source?.result ? call(source) : "result"}${status === "achieved" ? "" : ` (${status})`}`,
      result,
    ];
  });
  return {
    ends: [...others.filter(({ step }) => !read.has(step.id)).map(line), ...ofGoal],
    between: others
      .filter(({ step }) => read.has(step.id))
      .slice(-100)
      .map(line),
  };
}

export interface AnswerPrompt {
  messages(room: number | undefined): BaseMessage[];
  /** Flags the cut, if the last prompt built had one. */
  flagCut(): void;
}

/** The prompt for the final answer. `closing` says what form the answer takes. */
export function answerPrompt(host: Host, report: Summary, closing?: string): AnswerPrompt {
  const { ledger, redactor, systemPrompt, thread } = host;
  const { objective } = ledger.input;
  const { ends, between } = resultsOf(host, report);
  const troubles = report.anomalies.map(({ kind, message }): Line => [kind, message]);
  let cut = false;
  return {
    messages(room) {
      const free = roomLeft(room, USUAL_ROOM, ANSWERING, systemPrompt, objective, closing);
      const results = showAll(ends, free * 0.75, Infinity, redactor);
      cut = results.cut;
      const ask = paragraphs(
        objective && `Request: ${objective}`,
        fence(
          "Input facts, in brief:",
          showAll(Object.entries(ledger.input.facts), Math.min(free * 0.03, 2000), 300, redactor).text,
        ),
        fence("Earlier steps, in brief:", showAll(between, Math.min(free * 0.05, 4000), 300, redactor).text),
        fence("Results:", results.text) || "There are no results.",
        report.status !== "completed" &&
          fence("What went wrong:", showAll(troubles, Math.min(free * 0.08, 6000), 500, redactor).text),
        ledger.answer && `A draft of the answer: ${ledger.answer}`,
        ledger.objection && `An earlier answer was turned down: ${redactor.text(ledger.objection.reason)}`,
        // A small model echoes a prompt that ends in data.
        closing ?? "Now answer the request in plain sentences.",
      );
      return promptOf({ stable: ANSWERING, systemPrompt, thread, ask, room: free * 0.09 });
    },
    flagCut() {
      if (cut) host.flag(RESULT_CUT);
    },
  };
}

/** The model's answer from the results, and its message's id. `visible` lets its tokens be streamed. */
export async function writeAnswer(
  host: Host,
  model: ModelClient,
  report: Summary,
  visible: boolean,
): Promise<{ text: string; id?: string }> {
  const { messages, flagCut } = answerPrompt(host, report);
  const reply = await model.ask({ name: "answer", messages, visible }, host.modelHost);
  flagCut();
  if (reply.cutOff)
    host.flag({ kind: "answerCut", message: "The model's answer was cut off at its output limit." });
  return { text: withoutThinking(reply.text), id: reply.message.id };
}
