// Makes pages, and opens them as a reader does. The Rust tests run these files in a scratch folder,
// with the program's path in DOVETRACE.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { resolve } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { launch } from "./chromium.mjs";

/** @typedef {import("playwright-core").Page} Page */
/** @typedef {import("playwright-core").Locator} Locator */
/**
 * A wake-up or a cycle in the JSON, with the fields that the tests read.
 * @typedef {object} Entry
 * @property {number} due_ns
 * @property {number} latency_ns
 * @property {number} response_ns
 * @property {boolean} late
 * @property {string} cause
 * @property {string | null} culprit
 * @property {{cause: string, ns: number}[]} segments
 */

/** Generous, for a busy machine: only a failure waits this long. */
const PATIENCE_MS = 120_000;

const browser = await launch();
// Fingers and a mouse both work in it.
const context = await browser.newContext({ hasTouch: true, permissions: ["clipboard-read", "clipboard-write"] });
context.setDefaultTimeout(PATIENCE_MS);
export const page = await context.newPage();
/** Errors, and requests for anything but a page itself. @type {string[]} */
const mishaps = [];
page.on("pageerror", (error) => mishaps.push(error.message));
page.on("console", (message) => message.type() === "error" && mishaps.push(message.text()));
page.on("request", (request) => request.isNavigationRequest() || mishaps.push(request.url()));

export const close = () => browser.close();
export const assertNoMishap = () => assert.deepEqual(mishaps.splice(0), []);

/** @param {string} name */
export const data = (name) => fileURLToPath(new URL(`../data/${name}`, import.meta.url));

/** @param {string[]} args */
export function dovetrace(...args) {
  const { status, stdout, stderr } = spawnSync(process.env.DOVETRACE ?? "dovetrace", args, { encoding: "utf8", maxBuffer: 1 << 28 });
  assert.ok(status !== null && [0, 1, 3].includes(status), stderr);
  return stdout;
}

/**
 * Writes a recording's page, opens it, and gives `latency`'s JSON with all entries.
 * @param {string} file
 * @param {string[]} flags
 */
export async function investigate(file, ...flags) {
  dovetrace("html", file, "-o", "page.html", ...flags);
  await open("page.html");
  return JSON.parse(dovetrace("latency", file, "--worst", "1000", "--format", "json", ...flags));
}

/**
 * @param {string} file
 * @param {string} hash
 */
export async function open(file, hash = "", ready = "body.ready") {
  await page.goto("about:blank");
  await page.setViewportSize({ width: 1200, height: 900 });
  await page.goto(pathToFileURL(resolve(file)) + hash);
  await page.waitForSelector(ready);
}

/**
 * A figure in microseconds is that of the JSON, to its one decimal.
 * @param {string} shown
 * @param {number} ns
 */
export function assertMicros(shown, ns) {
  assert.ok(Math.abs(1000 * parseFloat(shown.replaceAll(",", "")) - ns) <= 50.1, `${shown} is not ${ns} ns`);
}

/** @param {Locator} rows */
export function cells(rows) {
  return rows.evaluateAll((all) => all.map((row) => [...row.children].map((cell) => cell.textContent)));
}

/**
 * Where an element is, once it is in view.
 * @param {Locator} element
 */
export async function place(element) {
  await element.evaluate((it) => it.scrollIntoView({ block: "center" }));
  // The page hears of that in the next frame.
  await page.evaluate(() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))));
  const box = await element.boundingBox();
  assert.ok(box);
  return { ...box, middle: /** @type {const} */ ([box.x + box.width / 2, box.y + box.height / 2]) };
}

/**
 * Drags the mouse across an element, between two shares of its width.
 * @param {Locator} element
 * @param {number} from
 * @param {number} to
 */
export async function drag(element, from, to) {
  const { x, width, middle } = await place(element);
  await page.mouse.move(x + from * width, middle[1]);
  await page.mouse.down();
  await page.mouse.move(x + to * width, middle[1], { steps: 2 });
  await page.mouse.up();
}

/**
 * Moves fingers across an element, each between two shares of its width.
 * @param {Locator} element
 * @param {[from: number, to: number][]} fingers
 */
export async function swipe(element, ...fingers) {
  const [{ x, width, middle }, session] = [await place(element), await context.newCDPSession(page)];
  for (const done of [0, 0.5, 1]) {
    const touchPoints = fingers.map(([from, to], id) => ({ id, x: x + (from + done * (to - from)) * width, y: middle[1] }));
    await session.send("Input.dispatchTouchEvent", { type: done ? "touchMove" : "touchStart", touchPoints });
  }
  await session.send("Input.dispatchTouchEvent", { type: "touchEnd", touchPoints: [] });
  await session.detach();
}

/**
 * Waits for the account of this case, and gives it.
 * @param {string} id
 */
export async function account(id) {
  const shown = page.locator(`.account[data-case="${id}"]`);
  await shown.waitFor();
  return shown;
}

/** In a phone's window, nothing is out of view sideways. */
export async function assertFitsAPhone() {
  await page.setViewportSize({ width: 360, height: 740 });
  const overflows = await page.evaluate(() => {
    const boxes = [document.documentElement, ...document.querySelectorAll("#threads .wide, .groups .wide, .cases")];
    return boxes.map((box) => box.scrollWidth - box.clientWidth).filter((pixels) => pixels > 0);
  });
  assert.deepEqual(overflows, []);
}
