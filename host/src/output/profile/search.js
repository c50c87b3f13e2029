// Mends the search of inferno's flame graphs. It follows their own script, and wraps its functions.
"use strict";
{
  /**
   * @typedef {object} Inferno
   * @property {(term: string) => void} search
   * @property {() => void} reset_search
   * @property {(frame: Element) => void} zoom
   * @property {() => void} unzoom
   * @property {(frame: Element) => string} g_to_func The text that is searched.
   * @property {(frame: Element) => string} g_to_text
   * @property {number} searching
   * @property {Element} searchbtn
   * @property {Element} matchedtxt
   */
  const graph = /** @type {Inferno} */ (/** @type {unknown} */ (window));
  const { search, zoom, unzoom } = graph;
  let sought = "";

  // A frame's title ends with its samples in brackets, which are no part of its name.
  graph.g_to_func = (frame) => graph.g_to_text(frame).replace(/ \([^(]*\)$/, "");

  graph.search = (term) => {
    if (term === "") return;
    try {
      sought = new RegExp(term).source;
    } catch {
      // What is no regular expression is meant as it stands.
      sought = term.replace(/\W/g, "\\$&");
    }
    graph.reset_search();
    graph.searching = 0;
    search(sought);
    if (!graph.searching) {
      graph.searching = 1;
      graph.searchbtn.textContent = "Reset Search";
      graph.searchbtn.classList.add("show");
      graph.matchedtxt.textContent = "No match";
      graph.matchedtxt.classList.remove("hide");
    }
  };

  // The share that matches is of what is in view.
  const searchAgain = () => graph.searching && graph.search(sought);
  graph.zoom = (frame) => {
    zoom(frame);
    searchAgain();
  };
  graph.unzoom = () => {
    unzoom();
    searchAgain();
  };
}
