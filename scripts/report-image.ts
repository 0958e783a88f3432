/** Runs a small task whose stub tools fail, and saves a picture of its HTML report for the README. */
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { createDetourAgent, renderReport } from "detour-planner";
import { stubTool } from "detour-planner/testing";
import { chromium } from "playwright-core";
import { findChromium, NO_CHROMIUM } from "./chromium.js";

const [image = "docs/images/report.png", page] = process.argv.slice(2);
const executablePath = findChromium();
if (!executablePath) throw new Error(NO_CHROMIUM);

const after = (ms: number, reply: unknown) => async (): Promise<unknown> => {
  await sleep(ms);
  if (reply instanceof Error) throw reply;
  return reply;
};
const http = (status: number, message: string): Error => Object.assign(new Error(message), { status });

const tools = [
  stubTool("get_order", [after(140, { parcel: "NO-4471", kilos: 2.4 })], { effect: "read" }),
  stubTool("get_customer", [after(110, http(503, "503 Service Unavailable")), after(160, { name: "Ada" })], {
    effect: "read",
  }),
  stubTool("carrier_api", [after(260, http(410, "410 Gone: /v1/track was retired"))], {
    effect: "read",
    provides: "arrival",
  }),
  stubTool("tracking_page", [after(380, "Friday, before 16:00")], {
    effect: "read",
    needs: ["parcel"],
    provides: "arrival",
    cost: 3,
  }),
  stubTool("send_email", [after(190, "Told Ada: Friday, before 16:00.")], { effect: "write" }),
];

const { report } = await createDetourAgent({ tools, retry: { initialDelayMs: 400 } }).invoke({
  objective: "Tell the customer when order 1042 will arrive",
  plan: {
    goals: [{ id: "update" }],
    steps: [
      { id: "order", tool: "get_order", args: { id: 1042 } },
      { id: "customer", tool: "get_customer", args: { order: 1042 } },
      { id: "arrival", tool: "carrier_api", args: { parcel: "{{order.parcel}}" } },
      { id: "email", tool: "send_email", args: { to: "{{customer.name}}", text: "It arrives {{arrival}}." } },
    ],
  },
});
const html = renderReport(report, "html");
if (page) writeFileSync(page, html);

const browser = await chromium.launch({ executablePath });
try {
  const tab = await browser.newPage({ viewport: { width: 1360, height: 1200 } });
  await tab.setContent(html);
  const timeline = await tab.locator("#timeline").boundingBox();
  const height = Math.ceil((timeline?.y ?? 0) + (timeline?.height ?? 0)) + 11;
  mkdirSync(dirname(image), { recursive: true });
  await tab.screenshot({ path: image, clip: { x: 0, y: 0, width: 1360, height } });
} finally {
  await browser.close();
}
console.log(renderReport(report, "text"));
