import { Prompter } from "./prompt.js";
import { type Answer, answerOf, asksAboutDoubt, decisionsOfYes } from "./questions.js";
import type { Session } from "./session.js";
import type { Stored, Unfinished } from "./stored.js";

/** Takes a run on until it ends or pauses. `answers` holds an answer under its question's id, or is null. */
export type Leg = (from: Stored & Unfinished, answers: Record<string, unknown> | null) => Promise<Stored>;

/** Answers a run's questions for as long as `--yes` or a person at the terminal can. */
export async function answerQuestions(
  session: Session,
  first: Stored,
  leg: Leg,
  yes = false,
  keepDoubts = false,
): Promise<Stored> {
  const person = new Prompter(session);
  const unattended = !person.present && !keepDoubts;
  let stored = first;
  while (!("report" in stored) && stored.question) {
    const { question } = stored;
    const decided = yes ? decisionsOfYes(question, unattended) : [];
    const answer = person.present ? await person.ask(question, decided) : answerOf(decided);
    if (!answer) break;
    stored = await leg(stored, { [question.id]: answer.value });
  }
  return stored;
}

/** Goes on with a run, first with the answer that the flags gave, if they gave one. */
export async function goOn(
  session: Session,
  stored: Stored & Unfinished,
  leg: Leg,
  answer: Answer | undefined,
  yes = false,
): Promise<Stored> {
  const { question } = stored;
  let next: Stored = stored;
  if (!question) next = await leg(stored, null);
  else if (answer) next = await leg(stored, { [question.id]: answer.value });
  // A doubt that was put to a person before this command stays theirs to settle.
  return answerQuestions(session, next, leg, yes, asksAboutDoubt(question));
}
