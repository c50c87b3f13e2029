//! Made-up addresses for the functions that a text gives only by name.

use rustc_hash::FxHashMap;

use super::values::hex;
use crate::stream::{Symbol, Symbols};

/// No kernel has code here.
const FUNCTIONS_START: u64 = 0xfffe_0000_0000_0000;
const FUNCTION_SIZE: u64 = 1 << 20;
const MAX_FUNCTION_NAME: usize = 512;

/// The addresses given to functions, by name.
#[derive(Default)]
pub struct Functions(FxHashMap<String, u64>);

impl Functions {
    pub fn count(&self) -> u64 {
        self.0.len() as u64
    }

    /// The address of `name+0x12/0x40 [module]`, any part of which can be missing.
    pub fn address(&mut self, text: &str, least_offset: u64, symbols: &mut Symbols) -> u64 {
        let text = &text[..text.floor_char_boundary(MAX_FUNCTION_NAME)];
        let (place, module) = match text.strip_suffix(']').and_then(|text| text.rsplit_once(" [")) {
            Some((place, module)) => (place, Some(module)),
            None => (text, None),
        };
        // `add` and `fade` are names too.
        let is_address = place.starts_with(|c: char| c.is_ascii_digit() || "<(".contains(c)) || place.len() >= 8;
        if let Some(address) = hex(place).filter(|_| is_address) {
            return address;
        }
        let place = place.rsplit_once("/0x").map_or(place, |(place, _size)| place);
        let split = place.rsplit_once("+0x").and_then(|(name, offset)| Some((name, hex(offset)?)));
        let (name, offset) = split.unwrap_or((place, 0));
        let start = self.0.get(name).copied().unwrap_or_else(|| {
            let address = FUNCTIONS_START + self.0.len() as u64 * FUNCTION_SIZE;
            symbols.insert(Symbol { name, module, address, size: FUNCTION_SIZE });
            self.0.insert(name.into(), address);
            address
        });
        start + offset.clamp(least_offset, FUNCTION_SIZE - 1)
    }
}
