//! Opens pages in Chromium: with scripts off to read them, or with a test that uses them.

use std::path::Path;
use std::process::Command;

use base64::Engine;
use serde_json::Value;

use crate::program::{root, succeed};

/// Runs a file of `host/tests/browser` in the folder `dir`.
pub fn drive(file: &str, dir: &Path) {
    assert!(root().join("node_modules").exists(), "run scripts/install-tools first");
    let mut node = Command::new("node");
    node.arg(root().join("host/tests/browser").join(file)).current_dir(dir);
    let output = node.env("DOVETRACE", env!("CARGO_BIN_EXE_dovetrace")).output().unwrap();
    let report = [output.stdout, output.stderr].concat();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&report));
}

/// This page frames the other, where no script can run, and looks in.
const FRAME: &str = r#"<!DOCTYPE html><meta charset="utf-8">
<iframe sandbox="allow-same-origin" width="WIDTH" height="800" src="URL"></iframe>
<script>onload = () => {
  const page = frames[0].document, all = query => [...page.querySelectorAll(query)];
  const box = element => element.getBoundingClientRect();
  all("details").forEach(details => details.open = true);
  all("section").forEach(section => section.style.contentVisibility = "visible");
  const seen = {
    text: page.body.innerText,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    active: all("main script, img, iframe, object, embed, form, [src], [onload], [onerror]").length,
    links: all("a[href]").map(a => a.getAttribute("href")),
    found: QUERIES.map(query => all(query).map(element => ({
      text: element.innerText ?? element.textContent,
      cells: [...element.cells ?? []].map(cell => cell.innerText),
      left: box(element).left, width: box(element).width,
    }))),
  };
  const bytes = new TextEncoder().encode(JSON.stringify(seen));
  document.body.textContent = `SEEN ${btoa(Array.from(bytes, b => String.fromCharCode(b)).join(""))} `;
}</script>"#;

/// What a page shows without scripts in a window of some width, with all its parts unfolded.
pub struct Seen(Value);

impl Seen {
    /// Checks what holds for every page, and finds the elements that `queries` select.
    pub fn open(page: &Path, width: u32, queries: &[&str]) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let frame = (FRAME.replace("WIDTH", &width.to_string()))
            .replace("URL", &format!("file://{}", page.display()))
            .replace("QUERIES", &serde_json::to_string(queries).unwrap());
        std::fs::write(dir.path().join("frame.html"), frame).unwrap();
        // Chromium's sandbox refuses root, which CI often is.
        let mut chromium = Command::new("chromium");
        chromium.args(["--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage"]);
        chromium.args(["--allow-file-access-from-files", "--host-resolver-rules=MAP * ~NOTFOUND"]);
        chromium.arg(format!("--user-data-dir={}", dir.path().join("profile").display()));
        let dom = succeed(chromium.arg("--dump-dom").arg(dir.path().join("frame.html")));
        let encoded = dom.split_once("<body>SEEN ").expect(&dom).1.split(' ').next().unwrap();
        let json = base64::engine::general_purpose::STANDARD.decode(encoded).unwrap();
        let seen = Self(serde_json::from_slice(&json).unwrap());
        assert_eq!(seen.0["overflow"], 0, "the page is wider than {width} pixels");
        assert_eq!(seen.0["active"], 0, "the page has an element that runs or fetches");
        seen
    }

    /// All its text.
    pub fn text(&self) -> &str {
        self.0["text"].as_str().unwrap()
    }

    /// Where its links lead.
    pub fn links(&self) -> Vec<String> {
        serde_json::from_value(self.0["links"].clone()).unwrap()
    }

    fn found<T: serde::de::DeserializeOwned>(&self, query: usize, what: &str) -> Vec<T> {
        let elements = self.0["found"][query].as_array().unwrap().iter();
        elements.map(|element| serde_json::from_value(element[what].clone()).unwrap()).collect()
    }

    /// The text of each element that a query found.
    pub fn texts(&self, query: usize) -> Vec<String> {
        self.found(query, "text")
    }

    /// The cells of each row that a query found.
    pub fn rows(&self, query: usize) -> Vec<Vec<String>> {
        self.found(query, "cells")
    }

    /// The left edge and the width of each element that a query found.
    pub fn places(&self, query: usize) -> Vec<(f64, f64)> {
        self.found(query, "left").into_iter().zip(self.found(query, "width")).collect()
    }
}
