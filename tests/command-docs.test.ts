import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { ROOT, useCommand } from "./support/command.js";
import { startOpenAI } from "./support/openai-server.js";
import { hasPostgres, usePostgres } from "./support/postgres.js";

const workspace = useCommand();
const postgres = usePostgres();
const page = readFileSync(join(ROOT, "docs/command.md"), "utf8");
const blocks = [...page.matchAll(/(?:as `([\w.]+)`:\n\n)?^```(\w+)\n(.*?)^```/gms)].map(
  ([, name, language, text]) => ({ name, language, text }),
);
const files = Object.fromEntries(blocks.filter(({ name }) => name).map(({ name, text }) => [name, text]));
const scripts = blocks.filter(({ language }) => language === "sh").map(({ text }) => text);
const isQueued = (script) => script.includes("detour worker");

/** Runs a sample, whose comments are the last lines that it prints. */
async function check(sh, script, env) {
  const { code, stdout, stderr } = await sh(`set -eo pipefail\n${script}`, {
    env: { ...env, npm_config_offline: "true" },
  });
  const expected = [...script.matchAll(/^#(?: (.*))?$/gm)].map(([, line = ""]) => line);
  expect(code, `${script}\n${stderr}`).toBe(0);
  const lines = stdout.trimEnd().split("\n");
  expect(lines.slice(lines.length - expected.length), stderr).toEqual(expected);
  return stdout;
}

test("every sample is a file or a script", () => {
  expect(Object.keys(files).length + scripts.length).toBe(blocks.length);
});

test("the samples work, one after the other", async () => {
  const plan = { steps: [{ id: "a", tool: "read_text_file", args: { path: "notes.txt" }, effect: "read" }] };
  const server = await startOpenAI([
    { content: plan },
    ({ text }) => (text.includes("Buy milk") ? "To buy milk." : "Nothing."),
  ]);
  onTestFinished(server.close);
  const { sh, read } = workspace(files);
  const printed = [];
  for (const script of scripts.filter((one) => !isQueued(one)))
    printed.push(await check(sh, script, { OPENAI_BASE_URL: server.url }));
  expect([printed[0], read("oslo.html")]).toEqual(["To buy milk.\n", expect.stringContaining("satellite")]);
});

test.skipIf(!hasPostgres)("the queue's sample works", async () => {
  const { sh } = workspace({ ...files, "sky.yaml": /echo '(.*)' > sky\.yaml/.exec(page)[1] });
  await check(sh, scripts.find(isQueued), { DETOUR_DB: await postgres.newDatabase() });
});
