// Replaces the pages in an unpacked Cobalt recording with ten hours of a made-up 10 Hz loop.
// One wake-up in twenty is late, by one of twelve threads, some of which strike seldom.
// Usage: node ten-hours.mjs TRACEFS
import { closeSync, openSync, readFileSync, writeFileSync, writeSync } from "node:fs";

const [tracefs] = process.argv.slice(2);
const [PAGE, PAGE_HEADER, PERIOD, HOUR] = [4096, 16, 100e6, 3600e9];

/**
 * @param {string} event As `subsystem/name`.
 * @param {Record<string, number | string>} values
 */
function record(event, values) {
  const format = readFileSync(`${tracefs}/events/${event}/format`, "utf8");
  const fields = [...format.matchAll(/(\w+);\toffset:(\d+);\tsize:(\d+)/g)].map(([, name, at, size]) => ({ name, at: +at, size: +size }));
  let bytes = Buffer.alloc(Math.max(...fields.map(({ at, size }) => at + size)));
  for (const { name, at, size } of fields) {
    let value = name === "common_type" ? Number(format.match(/ID: (\d+)/)?.[1]) : (values[name] ?? 0);
    if (typeof value === "string") {
      const text = Buffer.from(value.padEnd(12, "\0"));
      [value, bytes] = [(text.length << 16) | bytes.length, Buffer.concat([bytes, text])];
    }
    bytes.writeUIntLE(value, at, Math.min(size, 6));
  }
  return bytes;
}

/** @typedef {{name: string, pid: number, prio: number}} Thread */
/** @type {(from: Thread, to: Thread) => Buffer} */
const switched = (from, to) =>
  record("cobalt_core/cobalt_switch_context", {
    ...{ common_pid: from.pid, prev_pid: from.pid, prev_name: from.name, prev_prio: from.prio, prev_state: from.pid && 2 },
    ...{ next_pid: to.pid, next_name: to.name, next_prio: to.prio },
  });
/** @type {(thread: Thread) => Buffer} */
const suspended = ({ pid }) => record("cobalt_core/cobalt_thread_suspend", { common_pid: pid, pid, mask: 2, wchan: pid << 8 });

const [root, servo] = [{ name: "ROOT", pid: 0, prio: 0 }, { name: "servo", pid: 100, prio: 50 }];
const rivals = Array.from({ length: 12 }, (_, place) => ({ name: `rival-${place}`, pid: 101 + place, prio: 80 }));
const [healthy, ...troubled] = [root, ...rivals].map((holder) => ({
  start: switched(root, holder),
  tick: [
    record("irq/irq_pipeline_entry", { common_pid: holder.pid, irq: 7 }),
    record("cobalt_core/cobalt_timer_expire", { common_pid: holder.pid, timer: 0x1000 }),
    record("cobalt_core/cobalt_thread_resume", { common_pid: holder.pid, name: servo.name, pid: servo.pid, mask: 2 }),
    record("irq/irq_pipeline_exit", { common_pid: holder.pid, irq: 7 }),
  ],
  handOver: switched(holder, servo),
}));
const rest = [suspended(servo), switched(servo, root)];

writeFileSync(`${tracefs}/per_cpu/cpu0/trace_pipe_raw`, "");
const file = openSync(`${tracefs}/per_cpu/cpu1/trace_pipe_raw`, "w");
const page = Buffer.alloc(PAGE);
let [used, last, seed] = [0, 0, 1];

function flush() {
  page.writeUInt32LE(used, 8);
  writeSync(file, page);
  used = 0;
}

/**
 * @param {number} at
 * @param {Buffer} bytes
 */
function write(at, bytes) {
  if (PAGE_HEADER + used + 4 + bytes.length > PAGE) flush();
  if (used === 0) page.fill(0).writeBigUInt64LE(BigInt((last = at)));
  page.writeUInt32LE(bytes.length / 4 + (at - last) * 32, PAGE_HEADER + used);
  bytes.copy(page, PAGE_HEADER + used + 4);
  [used, last] = [used + 4 + bytes.length, at];
}

const random = () => (seed = (seed * 48271) % 0x7fffffff) / 0x7fffffff;
for (let due = 1e9; due <= 1e9 + 10 * HOUR; due += PERIOD) {
  const isLate = random() < 0.05;
  const cycle = isLate ? troubled[Math.min(rivals.length - 1, Math.floor(-1.5 * Math.log(random())))] : healthy;
  const entry = due + Math.round(-1000 * Math.log(random()));
  const runs = entry + 2800 + (isLate ? Math.round(60e3 - 100e3 * Math.log(random())) : 0);
  if (isLate) write(due - 20e3, cycle.start);
  cycle.tick.forEach((bytes, step) => write(entry + 700 * step, bytes));
  write(runs, cycle.handOver);
  rest.forEach((bytes, step) => write(runs + 20e3 + 700 * step, bytes));
}
flush();
closeSync(file);
