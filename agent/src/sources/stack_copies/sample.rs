//! One of perf's samples with the user's registers and stack.

use dovetrace_shared::track::Name;
use dovetrace_shared::wire::Message;
use dovetrace_shared::wire::tagged::{Addendum, EachWord, StackCopy};

use super::code::Code;
use crate::sources::perf::Buffer;

/// `PERF_SAMPLE_TID`, `_TIME`, `_REGS_USER` and `_STACK_USER`.
pub const SAMPLE_TYPE: u64 = 1 << 1 | 1 << 2 | 1 << 12 | 1 << 13;
/// How much of the stack the kernel copies. glibc's `fprintf` to `stderr` alone takes 11 KiB.
pub const STACK_BYTES: u32 = 16 << 10;
/// The most words of it that are kept, from the innermost on. At 12 bytes each they fit a slot.
const MAX_WORDS: usize = 470;
/// The places of a sample's 64-bit words.
const THREAD: usize = 1;
const TIME: usize = 2;
const ABI: usize = 3;
const REGISTERS: usize = 4;
/// `PERF_SAMPLE_REGS_ABI_32`.
const ABI_32: u64 = 1;
/// The bits of an address. Those above hold arm64's pointer authentication code.
const ADDRESS: u64 = if cfg!(target_arch = "aarch64") { (1 << 48) - 1 } else { u64::MAX };

/// A kernel's general registers, by perf's numbers.
#[derive(Clone, Copy)]
pub struct Registers {
    pub mask: u64,
    sp: u32,
    ip: u32,
    /// ELF's `e_machine` for its 32-bit and its 64-bit programs.
    machines: [u64; 2],
}

impl Registers {
    /// Those of the running kernel, if the host can unwind its programs.
    pub fn of_kernel(long_size: u8) -> Option<Self> {
        let is_arm = cfg!(any(target_arch = "arm", target_arch = "aarch64"));
        let is_x86 = cfg!(any(target_arch = "x86", target_arch = "x86_64"));
        let (mask, sp, ip) = match (is_arm, long_size) {
            (true, 8) => ((1 << 33) - 1, 31, 32),
            (true, _) => (0xffff, 13, 15),
            (false, 8) => (0xff_01ff, 7, 8),
            (false, _) => (0x1ff, 7, 8),
        };
        let machines = if is_arm { [40, 183] } else { [3, 62] };
        let is_known = cfg!(target_endian = "little") && (is_arm || is_x86);
        is_known.then_some(Self { mask, sp, ip, machines })
    }
}

/// A sample, where it lies in the kernel's buffer.
pub struct Sample<'a> {
    pub buffer: &'a Buffer,
    pub position: u64,
    pub registers: Registers,
}

fn mix(hash: u64, word: u64) -> u64 {
    (hash ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
}

impl Sample<'_> {
    fn word(&self, index: usize) -> u64 {
        self.buffer.word(self.position, index)
    }

    /// Its process and its thread.
    pub fn task(&self) -> (u32, u32) {
        (self.word(THREAD) as u32, (self.word(THREAD) >> 32) as u32)
    }

    pub fn at_ns(&self) -> u64 {
        self.word(TIME)
    }

    /// A kernel thread's has neither registers nor a stack.
    pub fn is_users(&self) -> bool {
        self.word(ABI) != 0
    }

    /// Where a register is. The sample has those of the mask, in the order of their numbers.
    fn place(&self, number: u32) -> usize {
        REGISTERS + (self.registers.mask & ((1 << number) - 1)).count_ones() as usize
    }

    fn each_register(&self, visit: &mut dyn FnMut(u64, u64)) {
        for number in (0..63).filter(|number| self.registers.mask >> number & 1 == 1) {
            visit(number.into(), self.word(self.place(number)));
        }
    }

    fn each_stack_word(&self, visit: &mut dyn FnMut(u64, u64)) {
        // The size that was asked for, that many bytes, and how many of them could be read.
        let start = self.place(63) + 1;
        let size = self.word(start - 1) as usize;
        let length = size.min(self.word(start + size / 8) as usize);
        let is_32_bit = self.word(ABI) == ABI_32;
        for index in 0..length / 8 {
            let (word, index) = (self.word(start + index), index as u64);
            if is_32_bit {
                visit(2 * index, word & 0xffff_ffff);
                visit(2 * index + 1, word >> 32);
            } else {
                visit(index, word & ADDRESS);
            }
        }
    }

    /// A hash of its process, its instruction pointer and its stack pointer.
    pub fn top(&self) -> u64 {
        let Registers { sp, ip, .. } = self.registers;
        [sp, ip].iter().fold(self.task().0.into(), |hash, &it| mix(hash, self.word(self.place(it))))
    }

    /// A hash of its top and of all that may be a return address, and never 0. Samples with the
    /// same one unwind alike.
    pub fn id(&self, code: &Code) -> u64 {
        let mut hash = self.top();
        let add = &mut |index, word| {
            if code.has(word & ADDRESS) {
                hash = mix(mix(hash, index), word);
            }
        };
        self.each_register(add);
        self.each_stack_word(add);
        hash | 1
    }

    /// Writes the body of a frame with what unwinding can need: return addresses and saved frame
    /// pointers. Gives its length.
    pub fn write(&self, id: u64, code: &Code, out: &mut [u8]) -> Option<usize> {
        let sp = self.word(self.place(self.registers.sp));
        let registers: EachWord<'_> = &|visit| self.each_register(visit);
        let stack: EachWord<'_> = &|visit| {
            let mut room = 0..MAX_WORDS;
            self.each_stack_word(&mut |index, word| {
                let is_pointer = word.wrapping_sub(sp) <= STACK_BYTES.into() || code.has(word);
                if is_pointer && room.next().is_some() {
                    visit(index, word);
                }
            });
        };
        let machine = self.registers.machines[usize::from(self.word(ABI) != ABI_32)];
        let (process, thread) = self.task();
        let process = Some(process as i32);
        let task = Message::Task { pid: thread as i32, process, name: Name::default() };
        let copy = Addendum::StackCopy(StackCopy { id, machine, registers, stack });
        copy.write_after(&task, out).ok()
    }
}
