// A list of any number of cases. Only the rows in view are elements.
/* exported CaseList */

/** The height of a row in pixels, as in the style sheet. */
const ROW_PIXELS = 26;
/** The fewest rows of a long list that are in view, and how many are drawn. */
const PAGE_ROWS = 7;
const DRAWN_ROWS = 36;

class CaseList {
  /**
   * @param {(it: Case) => void} choose
   * @param {() => void} enter Goes to the chosen one's account.
   */
  constructor(choose, enter) {
    /** @type {Case[]} */
    this.cases = [];
    /** @type {Case | undefined} */
    this.chosen = undefined;
    this.choose = choose;
    this.rows = make("div");
    this.element = make("div", { className: "cases", role: "listbox", ariaLabel: "Cases", tabIndex: 0 }, this.rows);
    this.element.onscroll = () => this.draw();
    const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: PAGE_ROWS, PageUp: -PAGE_ROWS, End: Infinity, Home: -Infinity };
    Object.entries(steps).forEach(([name, by]) => onKeys(this.element, { [name]: () => this.step(by) }));
    onKeys(this.element, { Enter: enter });
  }

  /** The chosen one's place, or -1. */
  place() {
    return this.chosen ? this.cases.indexOf(this.chosen) : -1;
  }

  /** @param {number} by */
  step(by) {
    if (this.cases.length > 0) this.choose(this.cases[clamp(this.place() + by, 0, this.cases.length - 1)]);
  }

  /**
   * @param {Case[]} cases
   * @param {Case | undefined} chosen
   */
  show(cases, chosen) {
    Object.assign(this, { cases, chosen });
    this.rows.style.height = `${cases.length * ROW_PIXELS}px`;
    const top = this.place() * ROW_PIXELS;
    this.element.scrollTop = clamp(this.element.scrollTop, top + ROW_PIXELS - this.element.clientHeight, top);
    this.element.setAttribute("aria-activedescendant", `row-${chosen?.id}`);
    this.draw();
  }

  draw() {
    const first = Math.max(0, Math.floor(this.element.scrollTop / ROW_PIXELS) - PAGE_ROWS);
    this.rows.style.paddingTop = `${first * ROW_PIXELS}px`;
    this.rows.replaceChildren(...this.cases.slice(first, first + DRAWN_ROWS).map((it) => this.row(it)));
  }

  /** @param {Case} it */
  row(it) {
    const cells = [make("b", {}, it.figure), make("span", {}, it.kind), key(it), make("small", {}, `${it.instant} s`)];
    const ariaSelected = String(it === this.chosen);
    return make("div", { id: `row-${it.id}`, role: "option", ariaSelected, onclick: () => this.choose(it) }, ...cells);
  }
}
