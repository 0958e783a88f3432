import type { Operation, PutOperation } from "@langchain/langgraph";
import { UserError } from "../core/errors.js";

export const isPut = (operation: Operation): operation is PutOperation => "value" in operation;

/** The JSON text of what a put asks a store to keep. */
export function storedText({ key, value }: PutOperation): string {
  const refusal = `The store cannot keep "${key}": its value is not JSON. Pass a plain object.`;
  let text: string | undefined;
  try {
    text = JSON.stringify(value);
  } catch (cause) {
    throw new UserError(refusal, { cause });
  }
  if (text === undefined) throw new UserError(refusal);
  return text;
}
