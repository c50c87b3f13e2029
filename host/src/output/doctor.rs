//! A diagnosis as text.

use super::layout::paragraph;
use crate::doctor::{Check, Diagnosis, Grade};
use crate::text::inert;

/// Each check with its finding and its remedy.
pub fn text(diagnosis: &Diagnosis) -> String {
    let mut text = String::new();
    if let Some(kernel) = &diagnosis.kernel {
        text += &format!("Kernel: {}\n\n", inert(kernel));
    }
    if diagnosis.replay {
        text += "This agent replays files: there is no board.\n\n";
    }
    for Check { name, grade, finding, remedy } in &diagnosis.checks {
        let grade = match grade {
            Grade::Ok => "ok",
            Grade::Unknown => "unknown",
            Grade::Warning => "WARNING",
            Grade::Failure => "FAILURE",
        };
        let label = format!("{grade:9}{name:19}");
        text += &format!("{label}{}", paragraph(label.len(), finding).trim_start_matches(' '));
        text.extend(remedy.iter().map(|it| paragraph(label.len(), &format!("Remedy: {it}"))));
    }
    text
}
