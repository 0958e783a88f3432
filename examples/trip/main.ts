import { createInterface } from "node:readline";
import { bookTrip } from "./story.js";
import { summary } from "./summary.js";

async function askPerson(question: string): Promise<boolean> {
  process.stdout.write(`${question} [Y/n] `);
  const lines = createInterface({ input: process.stdin });
  const { value, done } = await lines[Symbol.asyncIterator]().next();
  lines.close();
  return !done && /^(y|yes)?$/i.test(value.trim());
}

async function approveUnasked(question: string): Promise<boolean> {
  console.log(`${question} yes`);
  return true;
}

const args = process.argv.slice(2);
if (args.some((arg) => arg !== "--yes")) {
  console.error("Usage: npm run trip [-- --yes]\n  --yes  approve the charge without asking");
  process.exit(2);
}
// Dying of the signal would leave the temporary folder behind.
process.on("SIGINT", () => process.exit(130)).on("SIGTERM", () => process.exit(143));

const approves = process.stdin.isTTY && !args.includes("--yes") ? askPerson : approveUnasked;
console.log(`\n${summary(await bookTrip({ say: console.log, approves }))}`);
