// Zooms and pans a timeline, by mouse, touch and keys.
/* exported Timeline */

/** The shortest stretch in view. Stamps are whole nanoseconds. */
const LEAST_SPAN_NS = 20;
/** The room that a label of the axis needs, in pixels. */
const TICK_PIXELS = 90;

/**
 * A time that the style sheet places an element by.
 * @param {HTMLElement} element
 * @param {string} property
 */
function timeOf(element, property) {
  return Number(element.style.getPropertyValue(property));
}

class Timeline extends EventTarget {
  /** @param {HTMLElement} figure */
  constructor(figure) {
    super();
    this.figure = figure;
    this.plot = one(figure, ".plot");
    this.from = timeOf(figure, "--from");
    this.span = timeOf(figure, "--span");
    this.whole = { from: this.from, span: this.span };
    /** Where each finger or the pressed mouse is. @type {Map<number, number>} */
    this.pointers = new Map();
    /** Whether the mouse has been pressed on it since it came, so that the wheel is meant for it. */
    this.hasWheel = false;

    Object.assign(this.plot, { tabIndex: 0, role: "application" });
    const [closer, further, fit] = [() => this.zoom(0.5), () => this.zoom(2), () => this.show(-Infinity, Infinity)];
    const [back, on] = [() => this.pan(-0.2), () => this.pan(0.2)];
    onKeys(this.plot, { "+": closer, "=": closer, w: closer, "-": further, s: further, 0: fit });
    onKeys(this.plot, { ArrowUp: closer, ArrowDown: further, ArrowLeft: back, a: back, ArrowRight: on, d: on });
    const buttons = [button("+", closer, "Zoom in"), button("−", further, "Zoom out"), button("Fit", fit, "Show it all")];
    const help = "Drag to pan; pinch, Ctrl+wheel or double-click to zoom. Keys: + − ← → 0, and , . for events.";
    one(figure, ".axis").prepend(make("span", { className: "tools" }, ...buttons, make("small", {}, help)));

    this.plot.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    this.plot.onpointerdown = (event) => {
      this.pointers.set(event.pointerId, event.clientX);
      this.hasWheel = true;
    };
    this.plot.onpointerup = this.plot.onpointercancel = (event) => this.pointers.delete(event.pointerId);
    this.plot.onpointermove = (event) => this.move(event);
    this.plot.onpointerleave = () => {
      this.hasWheel = false;
      hideTip();
    };
    this.plot.ondblclick = (event) => this.zoomTo(event);
    new ResizeObserver(() => this.show(this.from, this.span)).observe(this.plot);
  }

  /**
   * Where a pointer is, from 0 at the left edge to 1 at the right.
   * @param {number} clientX
   */
  share(clientX) {
    const { left, width } = this.plot.getBoundingClientRect();
    return (clientX - left) / width;
  }

  /**
   * @param {number} from
   * @param {number} span
   */
  show(from, span) {
    this.span = clamp(span, Math.min(LEAST_SPAN_NS, this.whole.span), this.whole.span);
    this.from = clamp(from, this.whole.from, this.whole.from + this.whole.span - this.span);
    this.figure.style.setProperty("--from", String(this.from));
    this.figure.style.setProperty("--span", String(this.span));
    this.label();
    this.dispatchEvent(new Event("change"));
  }

  label() {
    const least = Math.max(1, (this.span * TICK_PIXELS) / Math.max(this.plot.clientWidth, 2.5 * TICK_PIXELS));
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
    const ticks = [];
    for (let ns = Math.ceil(this.from / step) * step; ns <= this.from + this.span; ns += step) {
      ticks.push(make("b", {}, micros(ns, Math.max(0, 3 - Math.floor(Math.log10(step))))));
      ticks[ticks.length - 1].style.setProperty("--a", String(ns));
    }
    one(this.plot, ".ticks").replaceChildren(...ticks);
  }

  /**
   * @param {number} factor
   * @param {number} fixed The share of the width that stays where it is.
   */
  zoom(factor, fixed = 0.5) {
    const span = clamp(this.span * factor, LEAST_SPAN_NS, this.whole.span);
    this.show(this.from + (this.span - span) * fixed, span);
  }

  /** @param {number} share */
  pan(share) {
    this.show(this.from + share * this.span, this.span);
  }

  /** @param {MouseEvent} event */
  zoomTo(event) {
    const box = this.boxAt(event);
    const ns = box ? timeOf(box, "--b") - timeOf(box, "--a") : Infinity;
    if (box && 1.5 * ns < this.span / 2) {
      this.show(timeOf(box, "--a") - ns / 4, 1.5 * ns);
    } else {
      this.zoom(0.25, this.share(event.clientX));
    }
  }

  /** @param {WheelEvent} event */
  wheel(event) {
    const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
    if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      this.pan((event.deltaX * pixels) / this.plot.clientWidth);
    } else if (event.ctrlKey || event.metaKey || this.hasWheel) {
      this.zoom(2 ** ((event.deltaY * pixels) / 150), this.share(event.clientX));
    } else {
      // The reader is scrolling past it.
      return;
    }
    event.preventDefault();
  }

  /** @param {PointerEvent} event */
  move(event) {
    const was = this.pointers.get(event.pointerId);
    if (was === undefined || event.buttons === 0) {
      this.pointers.delete(event.pointerId);
      return this.describe(event);
    }
    hideTip();
    this.plot.setPointerCapture(event.pointerId);
    this.pointers.set(event.pointerId, event.clientX);
    const other = [...this.pointers].find(([id]) => id !== event.pointerId)?.[1];
    if (other === undefined) {
      this.pan((was - event.clientX) / this.plot.clientWidth);
    } else if (was !== other && event.clientX !== other) {
      this.zoom(Math.abs((was - other) / (event.clientX - other)), this.share(other));
    }
  }

  /** @param {MouseEvent} event */
  boxAt({ clientX, clientY }) {
    return /** @type {HTMLElement | null | undefined} */ (document.elementFromPoint(clientX, clientY)?.closest(".plot :is(i, .arrow)"));
  }

  /** @param {PointerEvent} event */
  describe(event) {
    const box = this.boxAt(event);
    if (!box) return hideTip();
    const [from, to] = [timeOf(box, "--a"), timeOf(box, "--b")];
    if (box.ariaLabel) return showTip(event, make("b", {}, box.ariaLabel), `at ${micros(from)} µs`);
    const name = make("b", {}, box.textContent || "woken, not yet running");
    showTip(event, name, `${micros(to - from)} µs, from ${micros(from)} to ${micros(to)}`);
  }
}
