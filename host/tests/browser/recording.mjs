// A recording's page, a comparison's and a flame graph, with real clicks, keys and touches.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { after, afterEach, test } from "node:test";
import { account, assertFitsAPhone, assertMicros, assertNoMishap, cells, close, data, dovetrace } from "./reader.mjs";
import { drag, investigate, open, page, place, swipe } from "./reader.mjs";

/** @typedef {import("./reader.mjs").Entry} Entry */

after(close);
afterEach(assertNoMishap);

const section = page.locator("#thread-0");
const tally = section.locator(".tally");
const plot = section.locator(".account .plot");
const groups = section.locator(".groups tbody tr");
const overTime = section.locator("[data-shows=latency] > div > svg");

/** @type {(result: {threads: {name: string}[]}, name: string) => any} */
const thread = (result, name) => result.threads.find((it) => it.name === name);
/** @type {(thread: {worst: Entry[]}) => Entry[]} */
const late = ({ worst }) => worst.filter((it) => it.late);
/** @type {(thread: {pid: number}, entry: Entry, subject?: string) => string} */
const idOf = ({ pid }, entry, subject = "wakeup") => `${subject}-${pid}-${entry.due_ns}`;
/** @type {(ns: number) => string} */
const instant = (ns) => (Math.round(ns / 1000) / 1e6).toFixed(6);
const rowNames = () => section.locator(".account .names div").allTextContents();
const arrows = () => plot.locator(".arrow").evaluateAll((all) => all.map((it) => it.ariaLabel));

/** The timeline's start and length, in nanoseconds from the due instant. */
async function view() {
  return plot.evaluate((it) => ["--from", "--span"].map((name) => Number(getComputedStyle(it).getPropertyValue(name))));
}

/**
 * The time at which an element of the timeline is drawn is `ns`, within two pixels.
 * @param {string} selector
 * @param {number} ns
 */
async function assertDrawnAt(selector, ns) {
  const [whole, it, [from, span]] = [await plot.boundingBox(), await plot.locator(selector).first().boundingBox(), await view()];
  assert.ok(whole && it);
  const expected = whole.x + ((ns - from) / span) * whole.width;
  assert.ok(Math.abs(it.x - expected) <= 2, `${selector} is at ${it.x}, not ${expected}`);
}

test("each dot tells its figures, leads to its account, and has a link", async () => {
  const servo = thread(await investigate(data("handler.dat")), "servo");
  const inTime = late(servo).sort((a, b) => a.due_ns - b.due_ns);
  const dots = overTime.locator(".marks circle");
  assert.equal(await dots.count(), servo.totals.late);
  for (const [rank, wakeup] of inTime.entries()) {
    await page.mouse.move(...(await place(dots.nth(rank))).middle);
    const tip = await page.locator("#tip").innerText();
    assertMicros(tip, wakeup.latency_ns);
    assert.ok(tip.includes(`${wakeup.cause}: ${wakeup.culprit}`) && tip.includes(instant(wakeup.due_ns)), tip);
    await page.mouse.down();
    await page.mouse.up();
    const shares = await cells((await account(idOf(servo, wakeup))).locator(".shares tbody tr"));
    assert.deepEqual(shares.map((row) => row[0]), wakeup.segments.map((it) => it.cause));
    shares.forEach((row, place) => assertMicros(row[2], wakeup.segments[place].ns));
    await assertDrawnAt(".line.end", wakeup.latency_ns);
  }
  const { hash } = new URL(page.url());
  await open("page.html", hash);
  const linked = await (await account(idOf(servo, inTime[inTime.length - 1]))).boundingBox();
  assert.ok(linked && linked.y >= 0 && linked.y < 900, "the link scrolls to its account");

  await page.getByRole("button", { name: "Copy as text" }).first().click();
  await section.getByText("Copied.").waitFor();
  const copied = await page.evaluate(() => navigator.clipboard.readText());
  const printed = dovetrace("latency", data("handler.dat")).replace(/\s+/g, " ");
  const [heading, text] = copied.split("\n\n");
  assert.match(heading, /handler\.dat.*\nservo, pid \d+, Cobalt priority 50/);
  assert.ok(printed.includes(text.replace(/\s+/g, " ").split(" Its threshold")[0]), copied);
  await assertFitsAPhone();
});

test("keys reach every late wake-up, and brushes and groups filter them", async () => {
  const result = await investigate(data("irqoff.dat"), "--threshold", "10us");
  const servo = thread(result, "servo");
  const all = late(servo);
  assert.ok(all.length === servo.totals.late && all.length > 20);
  // Its longest cycle is listed last.
  assert.equal(await tally.textContent(), `${all.length + 1} listed`);
  await section.locator(".cases").focus();
  for (const [key, rank] of Object.entries({ ArrowDown: 1, PageDown: 8, k: 7, Home: 0, j: 1 })) {
    await page.keyboard.press(key);
    assertMicros(await (await account(idOf(servo, all[rank]))).locator("h4").innerText(), all[rank].latency_ns);
  }

  const rows = await cells(groups.filter({ has: page.locator(".bad") }));
  assert.equal(rows.length, servo.culprits.length);
  for (const { cause, culprit, late: count } of servo.culprits) {
    const place = rows.findIndex((row) => row[1] === (culprit ? `${cause}: ${culprit}` : cause));
    const own = all.filter((it) => it.cause === cause && it.culprit === culprit);
    assert.equal(rows[place][2], String(count));
    await groups.nth(place).locator("td").first().click();
    assert.equal(await tally.textContent(), `${count} of ${all.length + 1} listed`);
    await (await account(idOf(servo, own[0]))).locator(".plot").waitFor();
    await page.keyboard.press("Escape");
  }

  await drag(overTime, 0.4, 0.8);
  const [from, to] = (await section.locator(".filters").innerText()).split(" to ").map((it) => 1e9 * parseFloat(it));
  assert.ok(Math.abs(from - result.start_ns - 0.4 * result.duration_ns) < result.duration_ns / 100);
  const within = all.filter((it) => from <= it.due_ns && it.due_ns <= to);
  const counts = (await cells(groups.filter({ has: page.locator(".bad") }))).map((row) => parseInt(row[2]));
  assert.equal(counts.reduce((sum, count) => sum + count), within.length);
  assert.equal(await overTime.locator(".marks circle:not(.out)").count(), within.length);
  assert.equal(await page.locator("#threads .hits").first().textContent(), `${within.length} in the stretch`);

  await swipe(section.locator("[data-shows=histogram] > div > svg"), [0.5, 0.99]);
  await section.locator(".filters button").nth(1).waitFor();
  const long = within.filter((it) => it.latency_ns > 300_000);
  assert.ok(long.length > 0);
  assert.deepEqual((await cells(section.locator(".cases [role=option]"))).map((row) => row[3]), long.map((it) => `${instant(it.due_ns)} s`));
  await section.locator(".filters button").first().click();
  assert.match((await tally.textContent()) ?? "", /^5 of/);
});

test("a timeline zooms and pans by keys, mouse and touch, down to single events", async () => {
  const [worst] = thread(await investigate(data("preempt.dat")), "servo").worst;
  const [start, whole] = await view();
  /** @type {(from: number, span: number) => Promise<void>} */
  const assertView = async (from, span) => {
    await place(plot);
    const shares = (await view()).map((ns, place) => (ns - (place ? 0 : start)) / whole);
    assert.ok(Math.abs(shares[0] - from) < 0.01 && Math.abs(shares[1] - span) < 0.01, `${shares} is not ${from}, ${span}`);
  };
  assert.deepEqual((await rowNames()).slice(0, 5), ["causes", "CPU 1", "interrupts", "servo", "planner"]);
  assert.ok((await rowNames()).includes("usual cycle"));
  await section.locator(".cases").press("Enter");
  for (const key of ["+", "ArrowRight"]) await page.keyboard.press(key);
  await assertView(0.35, 0.5);
  await drag(plot, 0.3, 0.7);
  await assertView(0.15, 0.5);
  await page.mouse.wheel(0, -150);
  await page.waitForFunction((half) => Number(getComputedStyle(document.querySelectorAll(".account .plot")[0]).getPropertyValue("--span")) < half, whole * 0.4);
  await assertView(0.325, 0.25);
  await section.getByRole("button", { name: "Fit" }).click();
  await swipe(plot, [0.4, 0.3], [0.6, 0.7]);
  await assertView(0.25, 0.5);
  await swipe(plot, [0.7, 0.3]);
  await assertView(0.45, 0.5);
  await assertDrawnAt(".line.end", worst.latency_ns);

  await plot.press("0");
  await plot.locator("i.irq").first().dblclick();
  const [from, span] = await view();
  assert.ok(span < whole / 20);
  await section.locator(".events summary").click();
  await section.locator(".events tbody tr").first().waitFor();
  const listed = await cells(section.locator(".events tbody tr"));
  const printed = dovetrace("print", data("preempt.dat"), "--format", "json").trim().split("\n").map((line) => JSON.parse(line));
  const events = printed.filter((it) => it.event && it.at_ns - worst.due_ns >= from && it.at_ns - worst.due_ns <= from + span);
  assert.deepEqual(listed.map((row) => [Math.round(1000 * Number(row[0])), row[3].split(" ")[0]]), events.map((it) => [it.at_ns - worst.due_ns, it.event]));
  for (const key of [".", ".", ".", ","]) await plot.press(key);
  assert.ok((await section.locator(".readout").innerText()).includes(events[1].event));
  await assertDrawnAt(".cursor", events[1].at_ns - worst.due_ns);
});

test("a timeline shows the chain of waits and the deadline", async () => {
  const axis = thread(await investigate(data("apps/chain.dat"), "--deadline", "axis=300us"), "axis");
  const shown = await account(idOf(axis, axis.deadline_misses[0], "cycle"));
  assert.match(await shown.innerText(), /Its deadline is 300\.0 µs/);
  await assertDrawnAt(".line.limit", 300_000);
  assert.deepEqual((await arrows()).slice(-2), ["recipe wakes hmi", "hmi wakes axis"]);
});

test("a chain's misses all have their stages and arrows", async () => {
  const [chain] = (await investigate(data("apps/pipeline-1cpu.dat"), "--chain", "sensor,controller,actuator=100us")).chains;
  const [worst] = chain.worst;
  await page.getByRole("link", { name: "Go to its account" }).click();
  const shown = await account(idOf(worst.stages[2], worst, "chain"));
  const stages = await cells(shown.locator(".steps tbody tr"));
  assert.deepEqual(stages.map((row) => row[0]), ["sensor", "controller slow", "actuator"]);
  stages.forEach((row, place) => assertMicros(row[1], worst.stages[place].ns));
  assert.deepEqual((await arrows()).slice(-2), ["sensor wakes controller", "controller wakes actuator"]);
  const misses = (await cells(groups)).filter((row) => row[0] === "chain's miss");
  assert.equal(misses.reduce((sum, row) => sum + Number(row[2]), 0), chain.deadline_misses);
});

test("a cycle's phases are drawn where its marks are", async () => {
  const motion = thread(await investigate(data("apps/marks.dat"), "--deadline", "300us"), "motion");
  const [worst] = motion.deadline_misses;
  const drawn = plot.locator(".causes").nth(1).locator("i");
  assert.equal(await drawn.count(), worst.phases.length);
  for (const [place, { name, at_ns }] of worst.phases.entries()) {
    assert.equal(await drawn.nth(place).textContent(), name);
    await assertDrawnAt(`.causes + .causes i:nth-child(${place + 1})`, at_ns - worst.due_ns);
  }
  assert.deepEqual((await cells(groups))[0].slice(1, 3), ["own-code: phase 2", "5"]);
});

test("an excerpt's lower bound is never on time", async () => {
  const lines = [
    "<idle>-0 [000] d.h2. 7.000100: sched_waking: comm=axis pid=200 prio=19 target_cpu=000",
    "<idle>-0 [000] d..2. 7.000104: sched_switch: prev_comm=swapper/0 prev_pid=0 prev_prio=120 prev_state=R ==> next_comm=axis next_pid=200 next_prio=19",
  ];
  writeFileSync("cut.txt", lines.join("\n"));
  const [wakeup] = thread(await investigate("cut.txt"), "axis").worst;
  assert.ok(wakeup.at_least && !wakeup.late);
  const heading = await section.locator(".account h4").innerText();
  assert.match(heading, /^≥ .* µs not known/);
  assertMicros(heading.slice(2), wakeup.latency_ns);
});

test("a timeline shows where another CPU's events were lost", async () => {
  const lines = [
    "hog-99 [000] d..2. 7.000000: sched_switch: prev_comm=swapper/0 prev_pid=0 prev_prio=120 prev_state=R ==> next_comm=hog next_pid=99 next_prio=0",
    "hog-99 [000] d..2. 7.000100: sched_waking: comm=axis pid=200 prio=19 target_cpu=000",
    "sh-50 [001] ..... 7.000150: sys_enter: NR 1 (0, 0, 0, 0, 0, 0)",
    "CPU:1 [LOST 5 EVENTS]",
    "sh-50 [001] ..... 7.000250: sys_enter: NR 1 (0, 0, 0, 0, 0, 0)",
    "hog-99 [000] d..2. 7.000300: sched_switch: prev_comm=hog prev_pid=99 prev_prio=0 prev_state=S ==> next_comm=axis next_pid=200 next_prio=19",
  ];
  writeFileSync("lost.txt", lines.join("\n"));
  assert.equal((await investigate("lost.txt")).lost, 5);
  await assertDrawnAt("i.lost", 50_000);
});

test("another tool's figure has its place", async () => {
  const [worst] = (await investigate(data("tools/timerlat.txt"))).reported;
  assertMicros(await page.locator("#reported summary").first().innerText(), worst.latency_ns);
  assert.ok((await page.locator("#reported details[open]").innerText()).includes(worst.verdict));
});

test("the CPU that held the core's lock is named and marked", async () => {
  await investigate(data("nklock.dat"));
  assert.match(await section.locator(".account").innerText(), /The lock was held on CPU 0/);
  assert.deepEqual(await section.locator(".account .names .culprit").allTextContents(), ["CPU 0", "interrupts"]);
  assert.match(await plot.locator(".culprit i.core-lock").innerText(), /holds the core's lock/);
});

test("every mode switch is listed, and counted by its reason", async () => {
  const servo = thread(await investigate(data("relax.dat")), "servo");
  const rows = (await cells(groups)).filter((row) => row[0] === "mode switch");
  assert.deepEqual(rows.map((row) => [row[1].split(":")[0], row[2]]).sort(), [["fault", "2"], ["syscall", "5"]]);
  const listed = (await cells(section.locator(".cases [role=option]"))).filter((row) => row[1] === "mode switch");
  assert.deepEqual(listed.map((row) => row[3]), servo.mode_switches.map((/** @type {{at_ns: number}} */ it) => `${instant(it.at_ns)} s`));
  const sites = servo.call_sites.map((/** @type {{place: string | null, count: number}} */ it) => [it.place ?? "not recorded", it.count]);
  assert.deepEqual((await cells(section.locator(".sites tbody tr"))).map((row) => [row[0], Number(row[2].replace("≥", ""))]), sites);
  assert.deepEqual((await page.locator("#events .lines li").allTextContents()).filter((it) => /^(Total|Mode)/.test(it)).map((it) => it.slice(0, 5)), ["Total", "Total"]);
});

test("lost time is unknown, and a band on the charts", async () => {
  const { cpus, duration_ns } = await investigate(data("lost.dat"));
  const share = cpus[1].unknown_ns / duration_ns;
  assert.ok(share > 0.86 && share < 0.88, String(share));
  assert.equal((await cells(page.locator("#cpus tbody tr")))[1][4], `${(100 * share).toFixed(1)}%`);
  const [band, chart] = [await overTime.locator(".band").boundingBox(), await overTime.locator("line.base").boundingBox()];
  assert.ok(band && chart && Math.abs(band.width / chart.width - share) < 0.02);
});

test("thirty late threads all have a section, sort and filter, and their names stay text", async () => {
  const names = ["</script><b>x", "<img src=x>", "'\"&amp;${1}", ...Array.from({ length: 27 }, (_, place) => `axis-${place}`)];
  const lines = names.flatMap((name, place) => {
    const [pid, at] = [200 + place, (/** @type {number} */ micros) => `[000] d..2. ${(10 + place / 100 + micros / 1e6).toFixed(6)}:`];
    const switched = (/** @type {(string | number)[]} */ ...it) =>
      `sched_switch: prev_comm=${it[0]} prev_pid=${it[1]} prev_prio=${it[2]} prev_state=${it[3]} ==> next_comm=${it[4]} next_pid=${it[5]} next_prio=${it[6]}`;
    return [0, 2000].flatMap((from) => [
      `<idle>-0 ${at(from)} ${switched("swapper/0", 0, 120, "R", "<i>hog", 99, 0)}`,
      `<i>hog-99 ${at(from + 5)} sched_waking: comm=${name} pid=${pid} prio=19 target_cpu=000`,
      `<i>hog-99 ${at(from + 105 + 7 * place)} ${switched("<i>hog", 99, 0, "S", name, pid, 19)}`,
      `${name}-${pid} ${at(from + 900)} ${switched(name, pid, 19, "S", "swapper/0", 0, 120)}`,
    ]);
  });
  writeFileSync("many.txt", `${lines.join("\n")}\n`);
  const result = await investigate("many.txt");
  const shown = () => page.locator("#threads tbody tr:visible a").allTextContents();
  const headed = () => page.locator(".thread:visible h2").evaluateAll((all) => all.map((it) => it.firstChild?.textContent?.trim()));
  await page.getByLabel("only with trouble").check();
  await page.getByRole("button", { name: "Max", exact: true }).click();
  const worstFirst = result.threads.filter((/** @type {{totals: {late: number}}} */ it) => it.totals.late > 0).map((/** @type {{name: string}} */ it) => it.name);
  assert.deepEqual([await shown(), await headed(), worstFirst.length], [worstFirst, worstFirst, 30]);
  await page.keyboard.press("Enter");
  assert.deepEqual((await shown()).slice(0, 3), names.slice(0, 3));
  await page.getByPlaceholder("Filter by name").pressSequentially("SCRIPT");
  assert.deepEqual([await shown(), await headed()], [[names[0]], [names[0]]]);

  await page.locator("#threads tbody tr:visible a").click();
  const own = await account(idOf(thread(result, names[0]), thread(result, names[0]).worst[0]));
  await own.locator(".events summary").click();
  await own.locator(".events tbody tr").first().waitFor();
  for (const part of [".names", ".events"]) assert.ok((await own.locator(part).innerText()).includes(names[0]), part);
  await own.locator(".culprit i").last().hover();
  assert.match(await page.locator("#tip").innerText(), /^<i>hog/);
  assert.match(await page.locator(".thread:visible .cases").innerText(), /preempted: <i>hog/);
  assert.equal(await page.locator("img").count(), 0);
  await assertFitsAPhone();
});

test("a watch has a timeline for each late wake-up, with a usual cycle", async () => {
  const servo = thread(await investigate("watch.dvt"), "servo");
  assert.equal(late(servo).length, 5);
  for (const wakeup of late(servo)) {
    await account(idOf(servo, wakeup));
    assert.deepEqual((await rowNames()).filter((name) => ["planner", "usual cycle"].includes(name)), ["planner", "usual cycle"]);
    await section.locator(".cases").press("j");
  }
});

test("a comparison has the accounts of the new run", async () => {
  dovetrace("compare", data("handler.dat"), data("irqoff.dat"), "--html", "page.html");
  await open("page.html");
  const servo = thread(JSON.parse(dovetrace("latency", data("irqoff.dat"), "--format", "json")), "servo");
  await section.getByRole("button", { name: "Next" }).click();
  assertMicros(await (await account(idOf(servo, servo.worst[1]))).locator("h4").innerText(), servo.worst[1].latency_ns);
  assert.ok((await rowNames()).includes("flasher"));
  await assertFitsAPhone();
});

test("a flame graph's search follows the zoom, and answers any term", async () => {
  dovetrace("profile", data("irqoff-stacks.dat"), "--style", "flamegraph", "-o", "flame.svg");
  const folded = dovetrace("profile", data("irqoff-stacks.dat"), "--style", "folded").trim().split("\n");
  /** @type {(lines: string[]) => number} */
  const samples = (lines) => lines.reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0);
  const share = (100 * samples(folded.filter((line) => line.includes("default_idle")))) / samples(folded);
  await open("flame.svg", "", "#frames");
  const matched = () => page.locator("#matched").textContent();
  /** @param {string} term */
  const search = async (term) => {
    if ((await page.locator("#search").textContent()) !== "Search") await page.locator("#search").click();
    page.once("dialog", (dialog) => dialog.accept(term));
    await page.locator("#search").click();
    return matched();
  };
  await page.locator("#frames g", { has: page.locator("title", { hasText: /^default_idle/ }) }).first().click();
  assert.equal(await search("default_idle"), "Matched: 100%");
  await page.locator("#unzoom").click();
  assert.equal(await matched(), `Matched: ${share.toFixed(1)}%`);
  assert.deepEqual([await search("nowhere"), await search("("), await search("samples")], ["No match", "No match", "No match"]);
});
