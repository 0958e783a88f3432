import { MemorySaver } from "@langchain/langgraph";
import { agentOf, detours, http, reader, reset, runSteps, step, thread, writer } from "./scenario.js";

/** A real run: a retry, a rejected and a taken detour that reuses an id, a default, and a write in doubt. */
export function eventfulRun() {
  const tools = [
    reader("find", [http(503), { sku: "K-1" }]),
    reader("live_price", [http(404, {}, "no such product")]),
    reader("cached_price", [25], { cost: 3 }),
    reader("total", [30]),
    reader("reviews", [http(404)], { default: [] }),
    writer("charge", [reset()]),
    writer("mail", ["sent"]),
  ];
  const planner = detours(
    { steps: [step("again", "live_price", { sku: "K-1" })] },
    {
      why: "The cache has it.",
      steps: [
        step("price", "cached_price", { sku: "{{item1.sku}}" }),
        step("sum", "total", { net: "{{price}}" }),
      ],
    },
  );
  const forQuote = {
    name: "scripted",
    detour: (ask) => (ask.goal.id === "quote" ? planner.detour(ask) : undefined),
  };
  return runSteps(
    { tools, planners: [forQuote] },
    [
      step("item1", "find", { name: "kettle" }, { goal: "quote" }),
      step("price", "live_price", { sku: "{{item1.sku}}" }, { goal: "quote" }),
      step("sum", "total", { net: "{{price}}" }, { goal: "quote" }),
      step("stars", "reviews", {}, { goal: "opinion" }),
      step("pay", "charge", { euros: 30 }, { goal: "buy" }),
      step("receipt", "mail", { text: "{{pay}}" }, { goal: "buy" }),
    ],
    [{ id: "quote" }, { id: "opinion" }, { id: "buy" }],
  );
}

/** The progress of a real run that waits for an approval. */
export async function pausedRun() {
  const tools = [reader("look", [1]), writer("pay", ["paid"], { approval: true })];
  const agent = agentOf({ tools, checkpointer: new MemorySaver() });
  const steps = [step("a", "look"), step("b", "pay", { sum: "{{a}}" }), step("c", "look", { of: "{{b}}" })];
  await agent.invoke({ plan: { steps } }, thread());
  return (await agent.getState(thread())).values.progress;
}

export const SHAPES = {
  chain: (at) => (at > 0 ? [at - 1] : []),
  fan: (at, count) =>
    at === count - 1 ? Array.from({ length: count - 2 }, (_, i) => i + 1) : at > 0 ? [0] : [],
  batch: (at) => (at % 4 > 0 ? [at - 1] : []),
  comb: (at) => (at > 0 ? [0, at - 1] : []),
  tangle: (at) => (at > 0 ? [(7919 * (at + 3) ** 2 + 104729) % at, Math.floor(at / 2)] : []),
};

const usage = { modelCalls: 0, inputTokens: 0, outputTokens: 0, toolCalls: 0, cost: 0, ms: 0 };

/** A made-up report of `count` steps, of which those at `failing` failed and were replaced by a detour. */
export function madeReport(shape, count, failing = []) {
  const goalOf = (at) => (shape === "batch" ? `g${Math.floor(at / 4)}` : "main");
  const made = (at, more) => ({
    id: `s${at}`,
    goal: goalOf(at),
    tool: shape === "batch" ? `tool${at % 4}` : "fetch",
    args: { page: at },
    status: "done",
    result: `result-${at}-end`,
    attempts: 1,
    cost: 1,
    ms: 8,
    inputs: SHAPES[shape](at, count).map((input) =>
      failing.includes(input) ? count + failing.indexOf(input) : input,
    ),
    ...more,
  });
  const steps = [
    ...Array.from({ length: count }, (_, at) =>
      made(at, failing.includes(at) && { status: "failed", result: undefined }),
    ),
    ...failing.map((at, detour) => made(at, { tool: "mirror", detour })),
  ];
  const error = { kind: "notFound", message: "404 Not Found" };
  return {
    version: 1,
    status: "completed",
    stopReason: "done",
    goals: [...new Set(steps.map(({ goal }) => goal))].map((id) => ({ id, status: "achieved", detours: 0 })),
    steps,
    failures: failing.map((at) => ({
      ...error,
      version: 1,
      id: `f${at}`,
      goal: goalOf(at),
      step: `s${at}`,
      position: at,
      tool: steps[at].tool,
      args: {},
      retryable: false,
      mayHaveApplied: false,
      attempts: 1,
      completed: [],
      at: "2026-01-01T00:00:00.000Z",
    })),
    detours: failing.map((at) => ({
      goal: goalOf(at),
      failure: `f${at}`,
      planner: "route",
      outcome: "taken",
      why: "Use the mirror.",
      steps: [{ id: `s${at}`, goal: goalOf(at), tool: "mirror", args: {} }],
    })),
    anomalies: [],
    usage: { ...usage, toolCalls: steps.length, cost: steps.length, ms: steps.length * 10 },
    timeline: steps.map(({ status }, at) => ({
      kind: "attempt",
      start: at * 10,
      ms: 8,
      step: at,
      ...(status === "failed" && { error }),
    })),
  };
}

/** A report with `text` in every place that text from outside can reach. */
export function reportOf(text) {
  const report = madeReport("chain", 3, [1]);
  const each = (items, more) => items.map((item) => ({ ...item, ...more }));
  const names = { id: text, goal: text, tool: text };
  return {
    ...report,
    objective: text,
    answer: text,
    startedAt: text,
    guardrail: { name: text, stage: "output", output: text },
    goals: each(report.goals, { id: text, result: text }),
    steps: each(report.steps, { ...names, args: { [text]: text }, result: text }),
    failures: each(report.failures, { ...names, step: text, message: text, assumption: text }),
    detours: each(report.detours, {
      goal: text,
      failure: text,
      planner: text,
      why: text,
      steps: [{ ...names, args: {} }],
    }),
    anomalies: [{ kind: text, message: text, goal: text, step: text }],
    timeline: [
      ...each(report.timeline, { error: { kind: "unknown", message: text } }),
      { kind: "model", start: 50, ms: 5, name: text },
    ],
  };
}

/** Text that means something to HTML, Markdown or Mermaid. Each is one short line. */
export const MARKUP = [
  "</script><script>window.ran=1</script>",
  '"><img src=x onerror="window.ran=1">',
  "</template></pre></title></svg><h1>x</h1>",
  "<!-- <style>*{display:none}</style>",
  "' onfocus='window.ran=1' autofocus x='",
  "&lt;b&gt; &amp; &#35; #35; #quot;",
  "a | b \\| c \\\\| d ||",
  "`a` ``b`` ```",
  "```",
  "~~~ ~~gone~~",
  "**bold** _it_ __b__ snake_case *x*",
  "# title",
  "1. one",
  "- item",
  "---",
  "[a](javascript:x) ![b](c.png) [^1]",
  "www.a.invalid a@b.invalid @name :+1:",
  "$$x^2$$ $y$",
  "ends in \\",
  "end",
  "direction LR",
  'x"] --> evil["y',
  "a --> b; click a call ran()",
  "%%{init: {'theme':'dark'}}%%",
  "style s0 fill:#f00; classDef x:::y",
  "fa:fa-car <br> \\n @{ shape: hex }",
  "ﬂ°°60¶ß ﬂ°lt¶ß",
  "__proto__",
  "$& $1 $`",
  "日本語 🙂 שלום",
];
