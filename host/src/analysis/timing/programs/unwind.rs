//! Follows a copy of a stack from frame to frame. It guesses nothing: where the tables or the copy
//! end, so does the chain.

use super::registers::Registers;
use super::{Located, Programs};
use crate::stream::{Catalog, StackCopy};

/// The most frames that are followed.
const MAX_FRAMES: usize = 64;

/// The system call that a thread was making, where its registers tell; and whether it is a 32-bit
/// program.
pub fn syscall_of(copy: &StackCopy) -> Option<(Option<u32>, bool)> {
    Registers::of(copy).map(|it| (it.syscall(), it.architecture.word == 4))
}

impl Programs {
    /// An address inside each frame's current instruction, innermost first.
    pub fn unwind<'c>(
        &self,
        pid: i32,
        copy: &StackCopy,
        is_in_syscall: bool,
        catalog: &'c Catalog,
    ) -> Vec<Located<'c>> {
        let (mut frames, mut next) = (Vec::new(), Registers::of(copy));
        // After a call, the program counter may already lie in the next line or function.
        let mut is_past = is_in_syscall;
        while let Some(frame) = next.take().filter(|_| frames.len() < MAX_FRAMES) {
            let Some(address) = frame.pc().and_then(|pc| pc.checked_sub(is_past.into())) else {
                break;
            };
            let located = self.locate(pid, address, catalog);
            if !frames.is_empty() && !located.is_code() {
                break;
            }
            let tables = || located.files().map(|(elf, linked)| (elf.tables(), linked));
            let caller = (tables().find_map(|(tables, linked)| tables.by_dwarf(linked, &frame)))
                .or_else(|| tables().find_map(|(tables, linked)| tables.by_exidx(linked, &frame)));
            // Only a function that has made no call can share its caller's stack pointer.
            let may_be_leaf = frames.is_empty() || !is_past;
            if let Some(caller) = caller.filter(|it| {
                it.registers.sp() > frame.sp() || may_be_leaf && it.registers.sp() == frame.sp()
            }) {
                (next, is_past) = (Some(caller.registers), !caller.is_interrupted);
            }
            frames.push(located);
        }
        frames
    }
}
