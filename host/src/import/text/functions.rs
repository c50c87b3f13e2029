//! Made-up addresses for the functions that a text gives only by name.

use rustc_hash::FxHashMap;

use super::values::hex;
use crate::stream::{Symbol, Symbols};

/// No kernel has code here.
const FUNCTIONS_START: u64 = 0xfffe_0000_0000_0000;
const SPACING: u64 = 16;
const MAX_FUNCTION_NAME: usize = 512;

/// The addresses given to functions, by name.
#[derive(Default)]
pub struct Functions(FxHashMap<String, u64>);

impl Functions {
    pub fn count(&self) -> u64 {
        self.0.len() as u64
    }

    /// The address of `name+0x12/0x40 [module]`, any part of which can be missing. Its symbol has
    /// size 1, as the real size is unknown.
    pub fn address(&mut self, text: &str, symbols: &mut Symbols) -> u64 {
        let text = &text[..text.floor_char_boundary(MAX_FUNCTION_NAME)];
        let (place, module) = match text.strip_suffix(']').and_then(|text| text.rsplit_once(" [")) {
            Some((place, module)) => (place, Some(module)),
            None => (text, None),
        };
        // `add` and `fade` are names too.
        let is_address =
            place.starts_with(|c: char| c.is_ascii_digit() || "<(".contains(c)) || place.len() >= 8;
        if let Some(address) = hex(place).filter(|_| is_address) {
            return address;
        }
        let name = ["/0x", "+0x"]
            .iter()
            .fold(place, |name, mark| name.rsplit_once(mark).map_or(name, |both| both.0));
        self.0.get(name).copied().unwrap_or_else(|| {
            let address = FUNCTIONS_START + self.count() * SPACING;
            symbols.insert(Symbol { name, module, address, size: 1 });
            self.0.insert(name.into(), address);
            address
        })
    }
}
