import { createReadStream } from "node:fs";
import { UserError } from "../core/errors.js";
import { lineAt, MOST_BYTES } from "./rules.js";

export const TOO_LARGE = `is larger than ${MOST_BYTES / 1024 / 1024} MiB, the most that is read.`;

const CAUSES: Record<string, string> = {
  ENOENT: "there is no such file. Check the path.",
  ENOTDIR: "there is no such file. Check the path.",
  EISDIR: "this is a folder. Name a file in it.",
  EACCES: "permission to read the file is denied.",
};

async function readBytes(path: string): Promise<Buffer> {
  const chunks: Buffer[] = [];
  try {
    // A pipe has no size to ask for, so read one byte past the limit and no further.
    for await (const chunk of createReadStream(path, { end: MOST_BYTES })) chunks.push(chunk);
  } catch (error) {
    const { code = "", message } = error as NodeJS.ErrnoException;
    throw new UserError(`${path}: ${CAUSES[code] ?? `the file cannot be read (${message}).`}`);
  }
  const bytes = Buffer.concat(chunks);
  if (bytes.length > MOST_BYTES) throw new UserError(`${path}: the file ${TOO_LARGE}`);
  return bytes;
}

function encodingOf([first, second]: Buffer): string {
  if ((first === 0xff && second === 0xfe) || (first !== 0 && second === 0)) return "utf-16le";
  return (first === 0xfe && second === 0xff) || first === 0 ? "utf-16be" : "utf-8";
}

/** Without a byte order mark, and with "\n" line ends. */
export function plainText(text: string): string {
  return text.replace(/^\uFEFF+/, "").replace(/\r\n?/g, "\n");
}

/** The text of a UTF-8 or UTF-16 file or pipe of at most 16 MiB. */
export async function readText(path: string): Promise<string> {
  if (path === "") throw new UserError("The file's path is empty. Name a file.");
  const bytes = await readBytes(path);
  const encoding = encodingOf(bytes);
  let text: string;
  let flaw: number;
  try {
    text = plainText(new TextDecoder(encoding, { fatal: true }).decode(bytes));
    flaw = text.indexOf("\0");
  } catch {
    text = plainText(new TextDecoder(encoding).decode(bytes));
    flaw = text.indexOf("\uFFFD");
  }
  if (flaw < 0) return text;
  throw new UserError(`${path}:${lineAt(text, flaw)}: this is not UTF-8 or UTF-16 text. Save it as UTF-8.`);
}
