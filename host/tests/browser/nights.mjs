// The pages of three nights: one passed, one regressed under the threshold, and one passed again.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, afterEach, test } from "node:test";
import { assertFitsAPhone, assertNoMishap, close, open, page } from "./reader.mjs";

after(close);
afterEach(assertNoMishap);

test("a failed run keeps its verdict and its reason, and links lead both ways", async () => {
  const [run] = JSON.parse(readFileSync("results/results.json", "utf8")).runs;
  const [reason] = run.trend[1].reasons;
  assert.match(reason, /^servo: /);
  await open("results/index.html", "", "#verdict");
  const boards = await page.locator(".board h3").allInnerTexts();
  assert.deepEqual(boards.map((text) => text.split("\n")), [["off", "error"], ["rig", "pass"]]);
  await page.locator('[id="rig.loop"] .history summary').click();
  assert.ok((await page.locator('[id="rig.loop"] .history').innerText()).includes(reason));
  await assertFitsAPhone();

  await page.locator(".board.good").getByRole("link", { name: "✗" }).click();
  await page.waitForSelector("body.ready");
  const verdict = await page.locator("#verdict.bad").innerText();
  for (const part of ["Run 2 of rig / loop failed", reason, "night=night-3-regressed"]) assert.ok(verdict.includes(part), verdict);
  assert.match(await page.locator("#thread-0 .account .names").innerText(), /flasher/);
  await assertFitsAPhone();

  await page.getByRole("link", { name: "run 1", exact: true }).first().click();
  await page.locator("#verdict.good").getByText("Run 1 of rig / loop passed").waitFor();
  await page.getByRole("link", { name: "The latest night" }).click();
  await page.locator('[id="rig.loop"]:target').getByRole("link", { name: "This run's report" }).click();
  await page.getByText("Run 3 of rig / loop passed").waitFor();
});
