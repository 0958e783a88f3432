import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";
import { afterAll, afterEach, beforeAll, describe, expect } from "vitest";
import { findChromium, NO_CHROMIUM } from "../../scripts/chromium.js";

/**
 * Tests that need Chromium. `open(html)` loads a page from a file, offline, and a test fails if its page
 * logs an error or asks for anything more.
 */
export function inChromium(title, body) {
  const executablePath = findChromium();
  if (!executablePath && process.env.DETOUR_REQUIRE_CHROMIUM === "1") throw new Error(NO_CHROMIUM);
  if (!executablePath) process.stderr.write(`Skipped "${title}". ${NO_CHROMIUM}\n`);

  describe.skipIf(!executablePath)(title, () => {
    let browser;
    let folder;
    const pages = [];
    const trouble = [];
    beforeAll(async () => {
      folder = mkdtempSync(join(tmpdir(), "detour-page-"));
      browser = await chromium.launch({ executablePath });
    });
    afterEach(async () => {
      for (const page of pages.splice(0)) await page.close();
      expect(trouble.splice(0)).toEqual([]);
    });
    afterAll(async () => {
      await browser?.close();
      rmSync(folder, { recursive: true, force: true });
    });

    body(async (html, options = {}) => {
      const file = join(folder, `${pages.length}.html`);
      const address = pathToFileURL(file).href;
      writeFileSync(file, html);
      const page = await browser.newPage({
        viewport: { width: 1360, height: 900 },
        offline: true,
        ...options,
      });
      pages.push(page);
      page.on("pageerror", (error) => trouble.push(error.message));
      page.on("console", (line) => line.type() === "error" && trouble.push(line.text()));
      page.on("request", (request) => request.url() !== address && trouble.push(request.url()));
      await page.goto(address);
      return page;
    }, trouble);
  });
}
