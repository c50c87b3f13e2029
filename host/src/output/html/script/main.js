// Sets the page up. Until that is done, and if it fails, the page reads as it does without scripts.

async function main() {
  const index = await unpackIndex();
  const table = all(document, "#threads").map((section) => new ThreadTable(section)).at(0);
  const explorers = all(document, ".explorer").map((element) => new Explorer(element, index, chooseStretch));

  /** @param {Extent | undefined} stretch */
  function chooseStretch(stretch) {
    for (const explorer of explorers) {
      explorer.stretch = stretch;
      explorer.refresh();
      table?.tell(explorer);
    }
  }

  /**
   * Goes to the case that a link names, if it names one.
   * @param {string} hash
   */
  async function follow(hash) {
    for (const explorer of explorers) {
      const it = explorer.cases.find(({ id }) => `#${id}` === hash);
      if (!it) continue;
      if (explorer.section.hidden) table?.clear();
      await explorer.choose(it);
      return explorer.enter();
    }
  }

  addEventListener("hashchange", () => follow(location.hash));
  // A link to the address that the page has already is no change.
  addEventListener("click", ({ target }) => {
    if (target instanceof HTMLAnchorElement && target.href === location.href) follow(location.hash);
  });
  const observer = new IntersectionObserver((entries) => {
    const near = entries.filter((entry) => entry.isIntersecting).map((entry) => entry.target);
    explorers.filter(({ section }) => near.includes(section)).forEach((explorer) => explorer.open());
  }, { rootMargin: "50%" });
  explorers.forEach(({ section }) => observer.observe(section));

  explorers.at(0)?.open();
  await explorers.at(0)?.refresh();
  await follow(location.hash);
  document.body.classList.add("ready");
  performance.mark("usable");
}

main();
