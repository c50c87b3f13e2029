// Shows one case's account with its timeline, and copies it.
/* exported AccountPanel */

class AccountPanel {
  /**
   * @param {string} heading What goes before an account's text.
   * @param {(by: number) => void} step Goes to another case of the list.
   */
  constructor(heading, step) {
    this.heading = heading;
    /** @type {Case | undefined} */
    this.shown = undefined;
    this.text = "";
    this.previous = button("‹ Previous", () => step(-1), "Key: k");
    this.next = button("Next ›", () => step(1), "Key: j");
    this.link = make("a", { title: "The address of this account" }, "Link");
    this.status = make("small", { role: "status" });
    this.body = make("div");
    const copy = button("Copy as text", () => this.copy());
    const tools = make("div", { className: "tools" }, this.previous, this.next, copy, this.link, this.status);
    this.element = make("div", { className: "account" }, tools, this.body);
  }

  /** @param {Case | undefined} it */
  async show(it) {
    this.element.hidden = !it;
    if (!it || it === this.shown) return;
    this.shown = it;
    const [part, place] = it.account;
    const unpacked = await Promise.all([part, it.timeline, it.events].map((number) => (number === null ? null : unpack(number))));
    const [accounts, timeline, excerpt] = /** @type {[{html: string, text: string}[], string | null, Excerpt | null]} */ (unpacked);
    // The reader may have gone on meanwhile.
    if (it !== this.shown) return;

    const hadFocus = this.body.contains(document.activeElement);
    this.text = this.heading + accounts[place].text;
    this.body.innerHTML = accounts[place].html;
    this.link.href = `#${it.id}`;
    this.status.textContent = "";
    const drawn = one(this.body, ".drawn");
    drawn.innerHTML = timeline ?? "";
    const zoomed = timeline === null ? null : new Timeline(one(drawn, ".timeline"));
    if (zoomed && excerpt) {
      new Events(zoomed, excerpt).draw();
    } else if (zoomed) {
      drawn.append(make("p", { className: "note" }, "The page had no room for its events. ", make("code", {}, "dovetrace print"), " has them."));
    } else {
      drawn.append(make("p", { className: "note" }, "No timeline: the events around it were not kept."));
    }
    this.element.dataset.case = it.id;
    if (hadFocus) this.focus();
  }

  focus() {
    (this.body.querySelector(".plot") ? one(this.body, ".plot") : this.link).focus({ preventScroll: true });
  }

  async copy() {
    try {
      await navigator.clipboard.writeText(this.text);
      this.status.textContent = "Copied.";
    } catch {
      // A page that is served without TLS has no clipboard.
      const text = this.body.querySelector("pre") ?? this.body.insertBefore(make("pre", {}, this.text), this.body.firstChild);
      getSelection()?.selectAllChildren(text);
      this.status.textContent = "Selected: press Ctrl+C.";
    }
  }
}
