//! Each running function with its tree of callers, laid out as `perf report` does.

use super::{share, summary};
use crate::analysis::profile::{Callers, Profile};
use crate::output::layout::table;
use crate::text::inert;

/// The call graph, without the functions and branches that have under `least_percent` of all samples.
pub fn callgraph(profile: &Profile, least_percent: f64) -> String {
    let mut tree = Tree { profile, least_percent, text: String::new() };
    let mut roots = profile.call_graph();
    roots.retain(|(_, root)| tree.shows(root));
    let mut rows = vec![["Overhead", "Command", "Object", "Symbol"].map(Into::into).into()];
    for (command, root) in &roots {
        let overhead = format!("{:.2}%", share(root.samples, profile));
        rows.push(vec![
            overhead,
            (*command).into(),
            root.frame.object.clone(),
            root.frame.symbol.clone(),
        ]);
    }
    let table = table(2, "><<<", &rows);
    let mut lines = table.lines();
    tree.text = format!("# {}\n#\n#{}\n", summary(profile), &lines.next().unwrap_or(" ")[1..]);
    for (line, (_, root)) in lines.zip(roots) {
        tree.text += &format!("\n{line}\n");
        if !root.callers().is_empty() {
            tree.text += &format!("{:12}|\n{:12}---", "", "");
            tree.chain(root, &" ".repeat(15));
        }
    }
    tree.text
}

struct Tree<'a> {
    profile: &'a Profile,
    least_percent: f64,
    text: String,
}

impl Tree<'_> {
    fn shows(&self, node: &Callers<'_>) -> bool {
        share(node.samples, self.profile) >= self.least_percent
    }

    /// Writes a function, the callers that all its samples share, and then the branches.
    fn chain(&mut self, mut node: Callers<'_>, margin: &str) {
        let mut branches = loop {
            self.text += &format!("{}\n", inert(&node.frame.symbol));
            let mut callers = node.callers();
            if callers.first().is_none_or(|caller| caller.samples < node.samples) {
                break callers;
            }
            self.text += margin;
            node = callers.remove(0);
        };
        branches.retain(|branch| self.shows(branch));
        let count = branches.len();
        for (index, branch) in branches.into_iter().enumerate() {
            let stem = if index + 1 == count { ' ' } else { '|' };
            let label = format!("--{:.2}%--", share(branch.samples, self.profile));
            self.text += &format!("{margin}|\n{margin}{stem}{label}");
            self.chain(branch, &format!("{margin}{stem}{:1$}", "", label.len()));
        }
    }
}
