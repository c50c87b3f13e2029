// A timeline's events: a tick for each on its CPU's row, and a list of those in view.
/* exported Events */

/** How many events are listed at a time. */
const LISTED_EVENTS = 300;
/** How near to a tick the pointer must be, in pixels. */
const TICK_REACH = 5;

/** Whether the reader has unfolded the list. It stays so from one account to the next. */
let eventsAreUnfolded = false;

class Events {
  /**
   * @param {Timeline} timeline
   * @param {Excerpt} excerpt
   */
  constructor(timeline, { events, cut }) {
    this.timeline = timeline;
    this.events = events;
    this.chosen = -1;
    this.cursor = make("b", { className: "line cursor", hidden: true });
    this.readout = make("p", { className: "readout", role: "status" });
    this.summary = make("summary");
    this.rows = make("tbody");
    const heads = ["µs", "CPU", "Task", "Event"].map((head, column) => make("th", { className: column > 1 ? "l" : "" }, head));
    const table = make("div", { className: "wide" }, make("table", {}, make("thead", {}, make("tr", {}, ...heads)), this.rows));
    this.details = make("details", { className: "events", open: eventsAreUnfolded }, this.summary, table);
    if (cut) this.details.append(make("p", { className: "note" }, "There were more events than the page keeps."));
    this.details.ontoggle = () => {
      eventsAreUnfolded = this.details.open;
      this.draw();
    };
    timeline.plot.append(this.cursor);
    timeline.figure.append(this.readout, this.details);

    this.tracks = all(timeline.plot, "[data-cpu]").map((row) => {
      const track = { cpu: Number(row.dataset.cpu), canvas: row.appendChild(make("canvas")) };
      row.onpointermove = (event) => this.hover(event, track.cpu);
      row.onpointerdown = (event) => this.choose(this.near(event, track.cpu));
      return track;
    });
    onKeys(timeline.plot, { ".": () => this.step(1), ",": () => this.step(-1) });
    timeline.addEventListener("change", () => this.draw());
  }

  /** The places of those in view. */
  inView() {
    const { from, span } = this.timeline;
    return [...this.events.keys()].filter((place) => this.events[place][0] >= from && this.events[place][0] <= from + span);
  }

  draw() {
    const [places, { from, span, plot }] = [this.inView(), this.timeline];
    for (const { cpu, canvas } of this.tracks) {
      Object.assign(canvas, { width: plot.clientWidth * devicePixelRatio, height: 1 });
      const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
      context.fillStyle = getComputedStyle(canvas).color;
      for (const [ns] of places.map((place) => this.events[place]).filter((event) => event[1] === cpu)) {
        context.fillRect(Math.floor(((ns - from) / span) * canvas.width), 0, Math.round(devicePixelRatio), 1);
      }
    }
    const rest = this.details.open && places.length > LISTED_EVENTS ? `: zoom in for more than ${LISTED_EVENTS}` : "";
    this.summary.textContent = `${grouped(places.length)} ${places.length === 1 ? "event" : "events"} in view${rest}`;
    const first = clamp(places.indexOf(this.chosen) - LISTED_EVENTS / 2, 0, places.length - LISTED_EVENTS);
    const listed = this.details.open ? places.slice(first, first + LISTED_EVENTS) : [];
    this.rows.replaceChildren(...listed.map((place) => this.row(place)));
  }

  /** @param {number} place */
  row(place) {
    const [ns, cpu, task, name, text] = this.events[place];
    const cells = [micros(ns, 3), String(cpu)].map((figure) => make("td", {}, figure));
    cells.push(make("td", { className: "l" }, task), make("td", { className: "l" }, make("b", {}, name), ` ${text}`));
    return make("tr", { className: place === this.chosen ? "chosen" : "", onclick: () => this.choose(place) }, ...cells);
  }

  /**
   * The place of the CPU's event whose tick is at the pointer, or -1.
   * @param {PointerEvent} event
   * @param {number} cpu
   */
  near(event, cpu) {
    const { from, span, plot } = this.timeline;
    const at = from + span * this.timeline.share(event.clientX);
    const off = (/** @type {number} */ place) => Math.abs(this.events[place][0] - at);
    const own = this.inView().filter((place) => this.events[place][1] === cpu);
    return own.filter((place) => off(place) <= (TICK_REACH * span) / plot.clientWidth).sort((a, b) => off(a) - off(b))[0] ?? -1;
  }

  /**
   * @param {PointerEvent} event
   * @param {number} cpu
   */
  hover(event, cpu) {
    const place = event.buttons ? -1 : this.near(event, cpu);
    if (place < 0) return;
    event.stopPropagation();
    const [ns, , task, name, text] = this.events[place];
    showTip(event, make("b", {}, name), text, `${task}, at ${micros(ns, 3)} µs`);
  }

  /** @param {number} by */
  step(by) {
    const places = this.inView();
    const place = places.includes(this.chosen) ? this.chosen + by : places.at(by > 0 ? 0 : -1);
    this.choose(place ?? clamp(this.chosen + by, 0, this.events.length - 1));
  }

  /** @param {number} place */
  choose(place) {
    if (!(place in this.events)) return;
    const [[ns, cpu, task, name, text], { from, span }] = [this.events[place], this.timeline];
    this.chosen = place;
    this.cursor.hidden = false;
    this.cursor.style.setProperty("--a", String(ns));
    this.readout.replaceChildren(`${micros(ns, 3)} µs, CPU ${cpu}, ${task}: `, make("b", {}, name), ` ${text}`);
    this.timeline.show(ns < from || ns > from + span ? ns - span / 2 : from, span);
  }
}
