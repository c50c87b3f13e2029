// Prints each recording's page's size, and how soon Chromium shows its first account and the next.
// The same page with scripts off stands beside it. Times are medians, each from a fresh tab. The
// renderer's CPU time is the figure to trust on a busy machine.
// Usage: node measure.mjs DOVETRACE PAGE.html RECORDING...
import { execFileSync } from "node:child_process";
import { statSync } from "node:fs";
import { basename } from "node:path";
import { pathToFileURL } from "node:url";
import { launch } from "../../host/tests/browser/chromium.mjs";

const [dovetrace, file, ...recordings] = process.argv.slice(2);
const [RUNS, MOST_KIB, MOST_MS] = [5, 2048, 1000];
const browser = await launch();

/**
 * The CPU time until the page is there, and then the figures of `time`.
 * @param {boolean} javaScriptEnabled
 * @param {(page: import("playwright-core").Page) => Promise<number[]>} time
 */
async function medians(javaScriptEnabled, time) {
  const context = await browser.newContext({ javaScriptEnabled });
  /** @type {number[][]} */
  const runs = [];
  while (runs.length < RUNS) {
    const page = await context.newPage();
    const session = await context.newCDPSession(page);
    await session.send("Performance.enable");
    const cpuMs = async () => 1000 * ((await session.send("Performance.getMetrics")).metrics.find((it) => it.name === "ProcessTime")?.value ?? NaN);
    const before = await cpuMs();
    await page.goto(pathToFileURL(file).href);
    await page.waitForSelector(javaScriptEnabled ? "body.ready" : "footer");
    runs.push([(await cpuMs()) - before, ...(await time(page))]);
    await page.close();
  }
  await context.close();
  return runs[0].map((_, column) => runs.map((run) => run[column]).sort((a, b) => a - b)[RUNS >> 1]);
}

/** @type {(what: string, figure: number, unit: string, most?: number) => void} */
function show(what, figure, unit, most) {
  const verdict = most ? `at most ${most}: ${figure <= most ? "met" : "NOT MET"}` : "";
  console.log(`  ${what.padEnd(36)}${figure.toFixed().padStart(6)} ${unit.padEnd(5)}${verdict}`);
  if (most && figure > most) process.exitCode = 1;
}

for (const recording of recordings) {
  execFileSync(dovetrace, ["html", recording, "-o", file]);
  const [usableCpu, usable, next, cases] = await medians(true, async (page) => {
    return page.evaluate(async () => {
      const [panel, start] = [document.querySelectorAll(".account")[0], performance.now()];
      const shown = new Promise((done) => new MutationObserver(done).observe(panel, { attributeFilter: ["data-case"] }));
      const next = panel.querySelectorAll("button")[1];
      next.click();
      await (next.disabled || shown.then(() => new Promise(requestAnimationFrame)));
      const listed = parseInt(document.querySelectorAll(".tally")[0].textContent.replaceAll(",", ""));
      return [performance.getEntriesByName("usable")[0].startTime, performance.now() - start, listed];
    });
  });
  const [loadedCpu, loaded] = await medians(false, (page) => page.evaluate(() => [performance.getEntriesByType("navigation")[0].duration]));
  console.log(`${basename(recording)}, with ${cases} accounts of its first thread`);
  show("size", statSync(file).size / 1024, "KiB", MOST_KIB);
  show("usable, with the first account", usable, "ms", MOST_MS);
  show("  the renderer's CPU time", usableCpu, "ms");
  show("loaded, with scripts off", loaded, "ms");
  show("  the renderer's CPU time", loadedCpu, "ms");
  show("the next account", next, "ms");
}
await browser.close();
