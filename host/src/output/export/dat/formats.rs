//! The formats of the events written. A file has one set, and each boot has its own ids.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::stream::EventFormat;

#[derive(Debug, Default)]
pub struct UsedFormats {
    /// Each one's subsystem and text, by its id in the file.
    written: BTreeMap<u16, (String, String)>,
    /// The file's ids for those of this boot.
    ids: FxHashMap<u16, u16>,
}

impl UsedFormats {
    pub fn restart(&mut self) {
        self.ids.clear();
    }

    /// A format keeps its id, unless another has it. `None` means that all ids are taken.
    pub fn id_for(&mut self, format: &EventFormat) -> Option<u16> {
        if let Some(&id) = self.ids.get(&format.id) {
            return Some(id);
        }
        let entry = |id| {
            let (old, new) = (format!("ID: {}\n", format.id), format!("ID: {id}\n"));
            (format.system.clone(), format.text.replacen(&old, &new, 1))
        };
        let mut candidates = [format.id].into_iter().chain((1..=u16::MAX).rev());
        let id = candidates
            .find(|id| self.written.get(id).is_none_or(|written| *written == entry(*id)))?;
        self.written.insert(id, entry(id));
        self.ids.insert(format.id, id);
        Some(id)
    }

    /// Their texts by subsystem.
    pub fn systems(&self) -> BTreeMap<&str, Vec<&str>> {
        let mut systems = BTreeMap::<_, Vec<_>>::new();
        for (system, text) in self.written.values() {
            systems
                .entry(if system.is_empty() { "unknown" } else { system })
                .or_default()
                .push(text.as_str());
        }
        systems
    }
}

#[cfg(test)]
mod tests {
    use dovetrace_shared::kernel::Abi;

    use super::*;

    #[test]
    fn an_id_that_another_boot_used_otherwise_is_replaced() {
        let format = |name| {
            EventFormat::parse("s", &format!("name: {name}\nID: 7\n"), Abi::LITTLE_64).unwrap()
        };
        let mut formats = UsedFormats::default();
        let ids = ["a", "b", "a", "b"].map(|name| {
            formats.restart();
            formats.id_for(&format(name)).unwrap()
        });
        assert_eq!(ids, [7, 65535, 7, 65535]);
        assert_eq!(formats.systems()["s"], ["name: a\nID: 7\n", "name: b\nID: 65535\n"]);
    }
}
