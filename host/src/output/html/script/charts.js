// Puts each case on its thread's charts, and lets the reader brush them.
/* exported TimeChart, Histogram */

/** How near to a dot a pointer must be, and how far it must move to brush, in pixels. */
const DOT_REACH = 14;
const BRUSH_PIXELS = 5;
/** More dots than this are drawn smaller. */
const FEW_DOTS = 60;

/** @param {number} share */
const percent = (share) => `${100 * share}%`;

/** Maps values to shares of a chart's width or height. */
class Axis {
  /** @param {string} described Its ends, and 1 if it is logarithmic. */
  constructor(described = "") {
    const [from, to, logarithmic] = described.split(" ").map(Number);
    this.from = from;
    this.to = to;
    this.logarithmic = logarithmic;
  }

  /** @param {number} value */
  at(value) {
    const { from, to } = this;
    return clamp(this.logarithmic ? Math.log(Math.max(value, from) / from) / Math.log(to / from) : (value - from) / (to - from), 0, 1);
  }
}

class Chart {
  /**
   * @param {HTMLElement} figure
   * @param {Explorer} explorer
   */
  constructor(figure, explorer) {
    this.explorer = explorer;
    this.x = new Axis(figure.dataset.x);
    this.y = new Axis(figure.dataset.y);
    this.svg = one(figure, "svg");
    this.brush = this.svg.appendChild(shape("rect", { class: "brush", height: "100%", width: "0" }));
    this.marks = this.svg.appendChild(shape("g", { class: "marks" }));
    /** Takes the pointer, also a little beside the axes. */
    this.pad = one(figure, "div");
  }

  /** @param {{clientX: number}} event */
  share({ clientX }) {
    const { left, width } = this.svg.getBoundingClientRect();
    return clamp((clientX - left) / width, 0, 1);
  }

  /** @param {Extent | undefined} shares */
  cover([from, to] = [0, 0]) {
    this.brush.setAttribute("x", percent(from));
    this.brush.setAttribute("width", percent(to - from));
  }

  /**
   * @param {(event: PointerEvent) => void} hover
   * @param {(event: PointerEvent) => void} click
   * @param {(shares: Extent) => void} brush
   */
  listen(hover, click, brush) {
    /** @type {PointerEvent | undefined} */
    let pressed;
    /** @type {(event: PointerEvent) => Extent | undefined} */
    const brushed = (event) => {
      if (!pressed || Math.abs(event.clientX - pressed.clientX) < BRUSH_PIXELS) return undefined;
      const ends = [this.share(pressed), this.share(event)];
      return [Math.min(...ends), Math.max(...ends)];
    };
    this.pad.onpointerdown = (event) => {
      pressed = event.button === 0 ? event : undefined;
      this.pad.setPointerCapture(event.pointerId);
    };
    this.pad.onpointermove = (event) => {
      const shares = brushed(event);
      hideTip();
      if (shares) this.cover(shares);
      else hover(event);
    };
    this.pad.onpointerup = (event) => {
      const shares = brushed(event);
      if (shares) brush(shares);
      else if (pressed) click(event);
      pressed = undefined;
    };
    this.pad.onpointercancel = () => {
      pressed = undefined;
      this.explorer.refresh();
    };
    this.pad.onpointerleave = hideTip;
  }
}

/** Latency or response over time. */
class TimeChart extends Chart {
  /**
   * @param {HTMLElement} figure
   * @param {Explorer} explorer
   * @param {boolean} isFirst Whether it takes the cases whose length no chart shows.
   */
  constructor(figure, explorer, isFirst) {
    super(figure, explorer);
    this.ns = this.x.to - this.x.from;
    const cases = explorer.cases.filter((it) => (it.chart ? it.chart === figure.dataset.shows : isFirst));
    this.dots = cases.sort((a, b) => a.at - b.at).map((it) => {
      const [x, y] = [clamp(it.at / this.ns, 0, 1), it.chart ? 1 - this.y.at(it.ns ?? 0) : 0];
      const className = `${it.cause} ${it.trouble ? "trouble" : ""}`;
      const circle = shape("circle", { class: className, r: it.chart && cases.length <= FEW_DOTS ? "4" : "3", cx: percent(x), cy: percent(y) });
      return { it, x, y, circle: this.marks.appendChild(circle) };
    });
    this.ring = this.svg.appendChild(shape("circle", { class: "ring", r: "8" }));
    const edge = new Set(cases.filter((it) => !it.chart).map((it) => it.kind));
    if (edge.size > 0) one(figure, ".legend").append(make("span", {}, `along the top: ${[...edge].join(", ")}`));

    this.pad.tabIndex = 0;
    onKeys(this.pad, { ArrowRight: () => this.step(1), ArrowLeft: () => this.step(-1), Enter: () => explorer.enter() });
    this.listen(
      (event) => this.describe(this.near(event), event),
      (event) => this.click(event),
      ([from, to]) => explorer.chooseStretch([from * this.ns, to * this.ns]),
    );
  }

  draw() {
    const { stretch, chosen } = this.explorer;
    this.cover(stretch && [stretch[0] / this.ns, stretch[1] / this.ns]);
    this.dots.forEach(({ it, circle }) => circle.classList.toggle("out", !this.explorer.passes(it)));
    const dot = this.dots.find(({ it }) => it === chosen);
    this.ring.style.display = dot ? "" : "none";
    this.ring.setAttribute("cx", percent(dot?.x ?? 0));
    this.ring.setAttribute("cy", percent(dot?.y ?? 0));
  }

  /**
   * The case whose dot is at the pointer. One that passes the filters goes first.
   * @param {PointerEvent} event
   */
  near({ clientX, clientY }) {
    const { left, top, width, height } = this.svg.getBoundingClientRect();
    const offs = this.dots.map(({ it, x, y }) => ({ it, off: Math.hypot(left + x * width - clientX, top + y * height - clientY) }));
    const near = offs.filter(({ off }) => off <= DOT_REACH).sort((a, b) => a.off - b.off);
    return (near.find(({ it }) => this.explorer.passes(it)) ?? near[0])?.it;
  }

  /**
   * @param {Case | undefined} it
   * @param {{clientX: number, clientY: number}} pointer
   */
  describe(it, pointer) {
    this.pad.style.cursor = it ? "pointer" : "";
    if (it) showTip(pointer, make("b", {}, `${it.figure} ${it.kind}`), key(it), `at ${it.instant} s on CPU ${it.cpu}`);
  }

  /** @param {PointerEvent} event */
  click(event) {
    const it = this.near(event);
    if (it) this.explorer.choose(it).then(() => this.explorer.enter());
    else this.explorer.chooseStretch(undefined);
  }

  /** @param {number} by */
  step(by) {
    const dots = this.dots.filter(({ it }) => this.explorer.passes(it));
    const dot = dots[clamp(dots.findIndex(({ it }) => it === this.explorer.chosen) + by, 0, dots.length - 1)];
    if (!dot) return;
    const { right, bottom } = dot.circle.getBoundingClientRect();
    this.explorer.choose(dot.it);
    this.describe(dot.it, { clientX: right, clientY: bottom });
  }
}

/** @typedef {[from: number, to: number, count: number]} Bar */

class Histogram extends Chart {
  /**
   * @param {HTMLElement} figure
   * @param {Explorer} explorer
   */
  constructor(figure, explorer) {
    super(figure, explorer);
    this.series = all(figure, "[data-bars]").map(({ dataset }) => ({
      name: dataset.name,
      bars: /** @type {(Bar | 0)[]} */ (JSON.parse(dataset.bars ?? "")),
    }));
    this.count = this.series[0].bars.length;
    /** @type {Extent} */
    this.covered = [0, 0];
    this.listen(
      (event) => this.describe(event),
      (event) => this.choose([this.share(event), this.share(event)]),
      (shares) => this.choose(shares),
    );
  }

  /**
   * The least and the greatest latency in some bars, unless they are empty.
   * @param {number} first
   * @param {number} last
   * @returns {Extent | undefined}
   */
  extent(first, last) {
    const bars = this.series.flatMap(({ bars }) => bars.slice(first, last + 1)).filter((bar) => bar !== 0);
    return bars.length > 0 ? [Math.min(...bars.map((bar) => bar[0])), Math.max(...bars.map((bar) => bar[1]))] : undefined;
  }

  /** @param {number} share */
  barAt(share) {
    return Math.min(this.count - 1, Math.floor(share * this.count));
  }

  /** @param {PointerEvent} event */
  describe(event) {
    const place = this.barAt(this.share(event));
    const extent = this.extent(place, place);
    const counts = this.series.flatMap(({ name, bars }) => (bars[place] ? [`${name}: ${grouped(bars[place][2])}`] : []));
    if (extent) showTip(event, make("b", {}, `${micros(extent[0])} to ${micros(extent[1])} µs`), ...counts);
  }

  /** @param {Extent} shares */
  choose(shares) {
    const [first, last] = shares.map((share) => this.barAt(share));
    this.covered = [first / this.count, (last + 1) / this.count];
    this.explorer.latencies = this.extent(first, last);
    this.explorer.refresh();
  }

  /** Draws the wake-ups that pass the filters over all others. */
  draw() {
    const { latencies, isFiltered, cases } = this.explorer;
    this.cover(latencies && this.covered);
    this.svg.classList.toggle("filtered", isFiltered);
    const passing = cases.filter((it) => isFiltered && it.chart === "latency" && this.explorer.passes(it));
    const bars = [...Array(this.count).keys()].flatMap((place) => {
      const extent = this.extent(place, place);
      const count = extent ? passing.filter(({ ns }) => isWithin(ns, extent)).length : 0;
      const [x, width, height] = [place / this.count, 1 / this.count, this.y.at(count)];
      const attributes = { x: percent(x), width: percent(width), y: percent(1 - height), height: percent(height) };
      return count > 0 ? [shape("rect", attributes)] : [];
    });
    this.marks.replaceChildren(...bars);
  }
}
