// Sorts and filters the table of threads. Their sections follow it.
/* exported ThreadTable */

class ThreadTable {
  /** @param {HTMLElement} section */
  constructor(section) {
    this.body = one(section, "tbody");
    this.threads = all(this.body, "tr").map((row) => {
      const link = one(row, "a");
      const own = document.getElementById(link.getAttribute("href")?.slice(1) ?? "");
      return { row, name: link.textContent, section: own, hits: one(row, "td").appendChild(make("small", { className: "hits" })) };
    });
    this.heads = all(section, "th");
    this.heads.forEach((head, column) => head.replaceChildren(button(head.textContent, () => this.sort(column), "Sort")));
    this.search = make("input", { type: "search", placeholder: "Filter by name", ariaLabel: "Filter threads by name" });
    this.troubled = make("input", { type: "checkbox" });
    this.tally = make("small", { role: "status" });
    const label = make("label", {}, this.troubled, " only with trouble");
    const tools = make("div", { className: "tools" }, this.search, label, this.tally);
    tools.oninput = () => this.filter();
    if (this.threads.length > 1) one(section, ".wide").before(tools);
  }

  /** @param {number} column */
  sort(column) {
    const isText = this.heads[column].classList.contains("l");
    const [first, second] = isText ? ["ascending", "descending"] : ["descending", "ascending"];
    const order = this.heads[column].ariaSort === first ? second : first;
    this.heads.forEach((head, place) => (head.ariaSort = place === column ? order : null));
    const keyed = this.threads.map((thread) => {
      const text = column === 0 ? thread.name : thread.row.children[column].textContent;
      // A comparison's cell ends with the new run's figure.
      const figure = Number(text.split("→").at(-1)?.replace(/[,≥]/g, ""));
      return { thread, text, figure: Number.isNaN(figure) ? -Number.MAX_VALUE : figure };
    });
    const sign = order === "ascending" ? 1 : -1;
    keyed.sort((a, b) => sign * (isText ? a.text.localeCompare(b.text, "en", { numeric: true }) : a.figure - b.figure));
    this.body.append(...keyed.map(({ thread }) => thread.row));
    const last = all(document, "section.thread").at(-1);
    const end = make("span");
    last?.after(end);
    end.replaceWith(...keyed.flatMap(({ thread }) => thread.section ?? []));
  }

  filter() {
    const wanted = this.search.value.trim().toLowerCase();
    for (const { row, name, section } of this.threads) {
      row.hidden = !name.toLowerCase().includes(wanted) || (this.troubled.checked && !row.classList.contains("troubled"));
      if (section) section.hidden = row.hidden;
    }
    const shown = this.threads.filter(({ row }) => !row.hidden).length;
    this.tally.textContent = shown < this.threads.length ? `${shown} of ${this.threads.length} threads` : "";
  }

  clear() {
    this.search.value = "";
    this.troubled.checked = false;
    this.filter();
  }

  /**
   * Says beside a thread's name how much trouble it had in the stretch that was brushed.
   * @param {Explorer} explorer
   */
  tell({ section, stretch, cases }) {
    const count = cases.filter((it) => stretch && it.trouble && isWithin(it.at, stretch)).length;
    const thread = this.threads.find((it) => it.section === section);
    if (thread) thread.hits.textContent = count > 0 ? `${grouped(count)} in the stretch` : "";
  }
}
