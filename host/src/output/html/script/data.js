// The page's data, and its figures as text. The files of this folder are joined into one module.
/* exported unpack, unpackIndex, grouped, micros, clamp */

/**
 * A late wake-up, a long cycle or another finding that has an account.
 * @typedef {object} Case
 * @property {string} id What a link to it ends in.
 * @property {number} group Its row in the thread's table of groups.
 * @property {string} kind
 * @property {string} cause
 * @property {string} culprit
 * @property {string} figure Its length as text.
 * @property {string} instant Its stamp in seconds, as the kernel prints it.
 * @property {number} cpu
 * @property {number} at Nanoseconds from the start of the charts.
 * @property {number | null} ns Its length.
 * @property {string | null} chart The chart that shows its length.
 * @property {boolean} trouble
 * @property {[number, number]} account The part that has its account, and its place there.
 * @property {number | null} timeline The part that has its timeline.
 * @property {number | null} events The part that has the events on that.
 */

/**
 * @typedef {object} Index
 * @property {number | null} start The stamp at the start of the charts, unless the board restarted.
 * @property {{heading: string, cases: Case[]}[]} threads
 */

/** @typedef {[ns: number, cpu: number, task: string, name: string, text: string]} TraceEvent */
/** @typedef {{events: TraceEvent[], cut: boolean}} Excerpt */
/** @typedef {[from: number, to: number]} Extent */

const parts = document.querySelectorAll("#packed script");

/**
 * One part of the data. Accounts and timelines are HTML, escaped when the page was made; all else is text.
 * @param {number} part
 * @returns {Promise<unknown>}
 */
function unpack(part) {
  const packed = atob(parts[part].textContent);
  const bytes = new Uint8Array(packed.length).map((_, place) => packed.charCodeAt(place));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

async function unpackIndex() {
  return /** @type {Index} */ (await unpack(parts.length - 1));
}

/**
 * @param {number} value
 * @param {number} decimals
 */
function grouped(value, decimals = 0) {
  const [whole, ...fraction] = value.toFixed(decimals).replace(/^-(?=[0.]*$)/, "").split(".");
  return [whole.replace(/\B(?=(\d{3})+$)/g, ","), ...fraction].join(".");
}

/**
 * @param {number} ns
 * @param {number} decimals
 */
function micros(ns, decimals = 1) {
  return grouped(ns / 1000, decimals);
}

/**
 * @param {number} value
 * @param {number} least
 * @param {number} most
 */
function clamp(value, least, most) {
  return Math.max(least, Math.min(most, value));
}
