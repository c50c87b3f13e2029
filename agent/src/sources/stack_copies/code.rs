//! Where processes have code mapped.

use crate::system::clock;
use crate::system::file::{Folder, Lines};
use crate::system::text::leading_number;

/// How many processes are remembered.
pub const PROCESSES: usize = 8;
/// The most ranges of one. The last one grows to cover any further ones.
const MAX_RANGES: usize = 256;
/// The range that is assumed for a process that exited before its mappings were read.
const ANYWHERE: (u64, u64) = (1 << 16, 1 << 48);

/// The executable mappings of one process.
#[derive(Default)]
pub struct Code {
    pub process: u32,
    /// When they were last read.
    pub read_ns: u64,
    /// Each one's first address and the address after its last, in ascending order.
    ranges: heapless::Vec<(u64, u64), MAX_RANGES>,
}

impl Code {
    /// Reads those of a thread's process. Those of a process that has exited stay as they are.
    pub fn read(&mut self, process: u32, thread: u32) {
        let mut is_stale = true;
        if core::mem::replace(&mut self.process, process) != process {
            self.ranges.clear();
            self.add(ANYWHERE);
        }
        self.read_ns = clock::now_ns();
        let Ok(lines) = Lines::open(&Folder::CURRENT, format_args!("/proc/{thread}/maps")) else {
            return;
        };
        lines.for_each(&mut [0; 12 << 10], &mut |line| {
            // On some boards a program's stack and heap are executable too, and writable.
            if let (start, [b'-', rest @ ..]) = leading_number(line, 16)
                && let (end, [b' ', _, b'-', b'x', ..]) = leading_number(rest, 16)
            {
                if core::mem::take(&mut is_stale) {
                    self.ranges.clear();
                }
                self.add((start, end));
            }
        });
    }

    fn add(&mut self, range: (u64, u64)) {
        if let (Err((_, end)), Some(last)) = (self.ranges.push(range), self.ranges.last_mut()) {
            last.1 = end;
        }
    }

    /// Whether an address lies in one of them.
    pub fn has(&self, address: u64) -> bool {
        let after = self.ranges.partition_point(|&(start, _)| start <= address);
        self.ranges.get(after.wrapping_sub(1)).is_some_and(|&(_, end)| address < end)
    }

    /// A number that changes when they do.
    pub fn checksum(&self) -> u32 {
        self.ranges.iter().fold(0, |sum, &(start, _)| sum.rotate_left(1) ^ (start >> 12) as u32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_is_told_from_data_and_stays_known_after_an_exit() {
        static DATA: u8 = 0;
        let (function, data) = (Code::has as *const () as u64, &raw const DATA as u64);
        let (mut code, own) = (Code::default(), std::process::id());
        for thread in [own, u32::MAX] {
            code.read(own, thread);
            assert!(code.has(function) && !code.has(data) && !code.has(0));
        }
        code.read(u32::MAX, u32::MAX);
        assert!(code.has(function) && !code.has(0));
    }
}
