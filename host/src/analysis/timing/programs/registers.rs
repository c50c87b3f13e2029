//! A thread's registers in one frame, and its stack, as far as they are known.

use object::elf::{EM_386, EM_AARCH64, EM_ARM, EM_X86_64};

use crate::stream::StackCopy;

/// One more than the highest DWARF number of a general register.
const REGISTERS: usize = 33;

/// What unwinding must know of an instruction set. Registers have their DWARF numbers.
pub struct Architecture {
    machine: u16,
    /// The bytes in a word.
    pub word: u8,
    pub sp: u16,
    pub pc: u16,
    /// The register that still has a system call's number once the kernel is entered.
    syscall: Option<u16>,
    /// The bits of a code address. Arm marks Thumb code in the lowest, and arm64 signs in the highest.
    address_bits: u64,
    /// perf's number for each register, unless they are the same.
    perf_numbers: &'static [u8],
}

#[rustfmt::skip]
static ARCHITECTURES: [Architecture; 4] = [
    Architecture { machine: EM_X86_64.0, word: 8, sp: 7, pc: 16, syscall: None, address_bits: u64::MAX,
        perf_numbers: &[0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 8] },
    Architecture { machine: EM_386.0, word: 4, sp: 4, pc: 8, syscall: None, address_bits: 0xffff_ffff,
        perf_numbers: &[0, 2, 3, 1, 7, 6, 4, 5, 8] },
    Architecture { machine: EM_AARCH64.0, word: 8, sp: 31, pc: 32, syscall: Some(8), address_bits: (1 << 48) - 1,
        perf_numbers: &[] },
    Architecture { machine: EM_ARM.0, word: 4, sp: 13, pc: 15, syscall: Some(7), address_bits: 0xffff_fffe,
        perf_numbers: &[] },
];

impl Architecture {
    pub fn is_arm64(&self) -> bool {
        self.machine == EM_AARCH64.0
    }
}

/// The registers of one frame.
#[derive(Clone, Copy)]
pub struct Registers<'a> {
    pub architecture: &'static Architecture,
    values: [Option<u64>; REGISTERS],
    copy: &'a StackCopy,
    /// Where the copy of the stack begins.
    innermost_sp: u64,
}

impl<'a> Registers<'a> {
    /// Those of the innermost frame, if the instruction set is known.
    pub fn of(copy: &'a StackCopy) -> Option<Self> {
        let architecture = ARCHITECTURES.iter().find(|it| u64::from(it.machine) == copy.machine)?;
        let values = std::array::from_fn(|number| match architecture.perf_numbers {
            [] => find(&copy.registers, number as u64),
            numbers => find(&copy.registers, (*numbers.get(number)?).into()),
        });
        let innermost_sp = values[usize::from(architecture.sp)]?;
        Some(Self { architecture, values, copy, innermost_sp })
    }

    pub fn get(&self, number: u16) -> Option<u64> {
        *self.values.get(usize::from(number))?
    }

    /// Sets a general register. The others are of no use to unwinding.
    pub fn set(&mut self, number: u16, value: Option<u64>) {
        self.values.get_mut(usize::from(number)).into_iter().for_each(|place| *place = value);
    }

    pub fn sp(&self) -> Option<u64> {
        self.get(self.architecture.sp)
    }

    pub fn pc(&self) -> Option<u64> {
        Some(self.get(self.architecture.pc)? & self.architecture.address_bits)
    }

    /// In the innermost frame: the number of the system call that it makes, if it makes one.
    pub fn syscall(&self) -> Option<u32> {
        self.get(self.architecture.syscall?)?.try_into().ok()
    }

    /// The word of the stack at an address. The copy has only those that point to code or stack.
    pub fn load(&self, address: u64) -> Option<u64> {
        let (offset, word) = (address.checked_sub(self.innermost_sp)?, self.architecture.word);
        find(&self.copy.stack, offset / u64::from(word)).filter(|_| offset % u64::from(word) == 0)
    }
}

fn find(words: &[(u64, u64)], index: u64) -> Option<u64> {
    words.binary_search_by_key(&index, |&(index, _)| index).ok().map(|at| words[at].1)
}

/// The frame that another returns to.
pub struct Caller<'a> {
    pub registers: Registers<'a>,
    /// Whether a signal interrupted it, so that its address is no return address.
    pub is_interrupted: bool,
}
