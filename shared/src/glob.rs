//! Patterns for event and thread names: `*` stands for any run of bytes, `?` for any one.

/// Whether `pattern` matches all of `name`.
pub fn matches(pattern: &[u8], name: &[u8]) -> bool {
    // Events' names differ more at their ends than at their starts.
    if !matches!(pattern.last(), Some(b'*' | b'?')) && pattern.last() != name.last() {
        return false;
    }
    let (mut p, mut n) = (0, 0);
    let mut retry = None;
    while n < name.len() {
        match (pattern.get(p), retry) {
            (Some(b'*'), _) if p + 1 == pattern.len() => return true,
            (Some(b'*'), _) => {
                p += 1;
                retry = Some((p, n));
            }
            (Some(&byte), _) if byte == b'?' || byte == name[n] => (p, n) = (p + 1, n + 1),
            (_, Some((after_star, from))) => {
                (p, n) = (after_star, from + 1);
                retry = Some((p, n));
            }
            (_, None) => return false,
        }
    }
    pattern[p..].iter().all(|&byte| byte == b'*')
}

#[cfg(test)]
mod tests {
    #[test]
    fn wildcards_match_whole_names() {
        for (pattern, name, expected) in [
            ("cobalt*", "cobalt_timer_start", true),
            ("*timer*t", "cobalt_timer_start", true),
            ("sched_wak???", "sched_waking", true),
            ("*", "", true),
            ("sched", "sched_switch", false),
            ("*_exit", "irq_exit_late", false),
            ("?", "", false),
        ] {
            let found = super::matches(pattern.as_bytes(), name.as_bytes());
            assert_eq!(found, expected, "{pattern} against {name}");
        }
    }
}
