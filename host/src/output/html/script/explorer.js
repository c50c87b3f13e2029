// One thread's cases: the filters on them, and the one that is chosen.
/* exported Explorer, isWithin */

/**
 * @param {number | null} value
 * @param {Extent} extent
 */
function isWithin(value, [from, to]) {
  return value !== null && from <= value && value <= to;
}

class Explorer {
  /**
   * @param {HTMLElement} element
   * @param {Index} index
   * @param {(stretch: Extent | undefined) => void} chooseStretch Sets the stretch of time for all threads.
   */
  constructor(element, index, chooseStretch) {
    const { heading, cases } = index.threads[Number(element.dataset.thread)];
    const kinds = [...new Set(cases.map((it) => it.kind))];
    this.cases = cases.sort((a, b) => kinds.indexOf(a.kind) - kinds.indexOf(b.kind) || (b.ns ?? 0) - (a.ns ?? 0) || a.at - b.at);
    this.element = element;
    this.section = /** @type {HTMLElement} */ (element.closest("section"));
    this.start = index.start;
    this.chooseStretch = chooseStretch;
    /** @type {Extent | undefined} */
    this.stretch = undefined;
    /** @type {Extent | undefined} */
    this.latencies = undefined;
    /** @type {number | undefined} */
    this.group = undefined;
    /** @type {Case | undefined} */
    this.chosen = undefined;
    /** Empty until it is first in view. @type {(TimeChart | Histogram)[]} */
    this.charts = [];
    this.isOpen = false;

    this.list = new CaseList((it) => this.choose(it), () => this.enter());
    this.panel = new AccountPanel(heading, (by) => this.list.step(by));
    this.filters = make("div", { className: "filters" });
    this.tally = make("span", { className: "tally", role: "status" });
    this.order = make("select", { ariaLabel: "Order" }, new Option("Worst first"), new Option("Earliest first"));
    this.order.onchange = () => this.refresh();
    this.groups = all(element, ".groups tbody tr").map((row) => ({ row, total: one(row, "td:nth-child(3)").textContent }));
  }

  /** Takes the place of the accounts that read without a script. */
  open() {
    if (this.isOpen) return;
    this.isOpen = true;
    const head = make("div", { className: "tools" }, this.tally, this.order);
    this.element.prepend(this.filters);
    this.element.append(make("div", { className: "listing" }, head, this.list.element), this.panel.element);
    this.list.element.style.setProperty("--count", String(this.cases.length));
    this.section.classList.add("live");
    const overTime = all(this.section, "[data-shows=latency], [data-shows=response]");
    this.charts = [
      ...overTime.map((figure, place) => new TimeChart(figure, this, place === 0)),
      ...all(this.section, "[data-shows=histogram]").map((figure) => new Histogram(figure, this)),
    ];
    this.groups.forEach(({ row }, group) => {
      const toggle = () => {
        this.group = this.group === group ? undefined : group;
        this.chosen = undefined;
        this.refresh();
      };
      one(row, "a").setAttribute("href", `#${this.cases.find((it) => it.group === group)?.id}`);
      row.tabIndex = 0;
      row.onclick = ({ target }) => (target instanceof HTMLAnchorElement ? undefined : toggle());
      onKeys(one(row, "a"), { Enter: () => one(row, "a").click() });
      onKeys(row, { Enter: toggle, " ": toggle });
    });
    onKeys(this.section, { j: () => this.list.step(1), k: () => this.list.step(-1), Escape: () => this.clear() });
    this.refresh();
  }

  get isFiltered() {
    return (this.stretch ?? this.latencies ?? this.group) !== undefined;
  }

  /**
   * Whether a case lies in what was brushed.
   * @param {Case} it
   */
  isBrushed(it) {
    const hasLatency = !this.latencies || (it.chart === "latency" && isWithin(it.ns, this.latencies));
    return hasLatency && (!this.stretch || isWithin(it.at, this.stretch));
  }

  /** @param {Case} it */
  passes(it) {
    return this.isBrushed(it) && (this.group ?? it.group) === it.group;
  }

  clear() {
    this.latencies = this.group = undefined;
    this.chooseStretch(undefined);
  }

  /** @param {Case} it */
  choose(it) {
    if (!this.passes(it)) this.clear();
    this.chosen = it;
    this.open();
    const shown = this.refresh();
    // This comes last, because a browser can refuse it while a key repeats.
    history.replaceState(null, "", `#${it.id}`);
    return shown;
  }

  /** Goes to the chosen case's account. */
  enter() {
    hideTip();
    this.panel.element.scrollIntoView({ block: "nearest" });
    this.panel.focus();
  }

  /** Shows what the filters let pass. It is done once the account is there. */
  async refresh() {
    if (!this.isOpen) return;
    const passing = this.cases.filter((it) => this.passes(it));
    if (this.order.selectedIndex > 0) passing.sort((a, b) => a.at - b.at);
    this.chosen = this.chosen && this.passes(this.chosen) ? this.chosen : passing[0];
    this.list.show(passing, this.chosen);
    this.charts.forEach((chart) => chart.draw());
    this.tally.textContent = `${this.isFiltered ? `${grouped(passing.length)} of ` : ""}${grouped(this.cases.length)} listed`;
    this.panel.previous.disabled = this.list.place() <= 0;
    this.panel.next.disabled = this.list.place() === passing.length - 1;
    this.countGroups();
    this.nameFilters();
    await this.panel.show(this.chosen);
  }

  countGroups() {
    const counts = this.groups.map(() => 0);
    this.cases.filter((it) => it.group in counts && this.isBrushed(it)).forEach((it) => counts[it.group]++);
    this.groups.forEach(({ row, total }, group) => {
      one(row, "td:nth-child(3)").textContent = (this.stretch ?? this.latencies) ? `${grouped(counts[group])} of ${total}` : total;
      row.classList.toggle("out", counts[group] === 0);
      row.classList.toggle("chosen", group === this.group);
    });
  }

  nameFilters() {
    /** @type {(label: string, change: object) => HTMLElement} */
    const chip = (label, change) => button(`${label} ✕`, () => Object.assign(this, change).refresh(), "Remove this filter");
    const chips = [];
    if (this.stretch) {
      const [from, to] = this.stretch.map((ns) => (((this.start ?? 0) + ns) / 1e9).toFixed(6));
      const label = `${from} to ${to} s${this.start === null ? " from the start" : ""} ✕`;
      chips.push(button(label, () => this.chooseStretch(undefined), "Remove this filter"));
    }
    if (this.latencies) {
      chips.push(chip(`${micros(this.latencies[0])} to ${micros(this.latencies[1])} µs`, { latencies: undefined }));
    }
    if (this.group !== undefined) {
      chips.push(chip(one(this.groups[this.group].row, "td:nth-child(2)").textContent, { group: undefined }));
    }
    const hint = "Click a dot for its account. To filter, drag across a chart or click a group.";
    this.filters.replaceChildren(...(chips.length > 0 ? chips : [make("small", {}, hint)]));
  }
}
