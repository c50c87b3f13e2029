//! The text of an event's `format` file, read in place.

use super::{Abi, Field, Place, Shape};

/// Why a format cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FormatError {
    /// The first two lines are not the event's name and id.
    #[error("an event format does not start with its name and ID")]
    Heading,
    /// A `field:` line is not a declaration with an offset and a size below 64 KiB.
    #[error("an event format has a field that cannot be read")]
    Field,
}

/// An event's format.
#[derive(Clone, Copy, Debug)]
pub struct Format<'a> {
    /// The event's name, without its subsystem.
    pub name: &'a str,
    /// The id that its records start with.
    pub id: u16,
    /// Its kernel's word size and byte order.
    pub abi: Abi,
    body: &'a str,
}

/// One field of a format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Declaration<'a> {
    /// The field's name.
    pub name: &'a str,
    /// Its C type: an array's is that of its elements.
    pub c_type: &'a str,
    /// How to read it.
    pub field: Field,
}

impl<'a> Format<'a> {
    /// Reads the heading; the fields are read on demand.
    pub fn parse(text: &'a str, abi: Abi) -> Result<Self, FormatError> {
        let heading = || {
            let (name, rest) = split(text.strip_prefix("name:")?, b'\n')?;
            let (id, body) = split(rest.strip_prefix("ID:")?, b'\n')?;
            Some(Self { name: name.trim_ascii(), id: number(id)?.try_into().ok()?, body, abi })
        };
        heading().ok_or(FormatError::Heading)
    }

    /// Every field in the order declared, the `common_` ones first.
    pub fn fields(&self) -> impl Iterator<Item = Result<Declaration<'a>, FormatError>> + use<'a> {
        let Self { name, abi, .. } = *self;
        declared_fields(self.body).map(move |line| line?.declaration(name, abi))
    }

    /// The field of this name.
    pub fn field(&self, name: &str) -> Option<Field> {
        // Splitting a line up takes far longer than this look at it.
        let may_be_it = |line: &&str| {
            let declaration =
                line.as_bytes().split(|&byte| byte == b';').next().unwrap_or_default();
            declaration.ends_with(name.as_bytes())
                || !declaration.last().is_some_and(u8::is_ascii_alphanumeric)
        };
        let lines = field_lines(self.body).filter(may_be_it).filter_map(FieldLine::parse);
        let mut named = lines.filter(|line| line.name == name);
        named.find_map(|line| line.declaration(self.name, self.abi).ok()).map(|found| found.field)
    }

    /// The format string and arguments that the kernel prints the event with.
    pub fn print_format(&self) -> &'a str {
        let mut rest = self.body;
        while let Some((_, line)) = split(rest, b'\n') {
            match line.strip_prefix("print fmt:") {
                Some(text) => return text.trim_ascii(),
                None => rest = line,
            }
        }
        ""
    }
}

/// A `field:` line, split up.
pub(super) struct FieldLine<'a> {
    pub name: &'a str,
    pub offset: u32,
    pub size: u32,
    c_type: &'a str,
    /// What stands between an array's brackets.
    bound: Option<&'a str>,
    signed: bool,
}

pub(super) fn declared_fields(
    text: &str,
) -> impl Iterator<Item = Result<FieldLine<'_>, FormatError>> {
    field_lines(text).map(|line| FieldLine::parse(line).ok_or(FormatError::Field))
}

/// What follows `field:` in each line that has it.
fn field_lines(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text;
    let lines = core::iter::from_fn(move || {
        let text = Some(rest).filter(|it| !it.is_empty() && !it.starts_with("print fmt:"))?;
        let line;
        (line, rest) = split(text, b'\n').unwrap_or((text, ""));
        Some(line)
    });
    lines.filter_map(|line| line.trim_ascii_start().strip_prefix("field:"))
}

/// As `split` at an ASCII character, which takes longer to start than these short pieces to read.
fn pieces(text: &str, separator: u8) -> impl Iterator<Item = &str> {
    let mut rest = Some(text);
    core::iter::from_fn(move || {
        let text = rest.take()?;
        let Some((piece, after)) = split(text, separator) else { return Some(text) };
        rest = Some(after);
        Some(piece)
    })
}

/// What stands before and after the first ASCII `separator`.
#[inline(never)]
fn split(text: &str, separator: u8) -> Option<(&str, &str)> {
    let at = text.bytes().position(|byte| byte == separator)?;
    text.get(..at).zip(text.get(at + 1..))
}

fn number(text: &str) -> Option<u32> {
    text.trim_ascii().parse().ok()
}

fn without_brackets(c_type: &str) -> &str {
    c_type.strip_suffix("[]").unwrap_or(c_type)
}

impl<'a> FieldLine<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let mut parts = pieces(line, b';').map(str::trim_ascii);
        let declaration = parts.next()?;
        let mut number = |key: &str| number(parts.next()?.strip_prefix(key)?);
        let (offset, size) = (number("offset:")?, number("size:")?);
        let signed = number("signed:") == Some(1);
        let (declaration, bound) = match declaration.strip_suffix(']') {
            Some(open) => split(open, b'[').map(|(head, bound)| (head, Some(bound)))?,
            None => (declaration, None),
        };
        let name_at = declaration
            .bytes()
            .rposition(|byte| matches!(byte, b' ' | b'*' | b']'))
            .map_or(0, |at| at + 1);
        let (c_type, name) = declaration.split_at_checked(name_at)?;
        Some(Self { name, offset, size, c_type: c_type.trim_ascii(), bound, signed })
    }

    fn declaration(&self, event: &str, abi: Abi) -> Result<Declaration<'a>, FormatError> {
        // A stack is declared with eight frames, and is as long as its record.
        let is_stack = self.name == "caller" && matches!(event, "kernel_stack" | "user_stack");
        let (place, c_type) = match split(self.c_type, b' ') {
            Some(("__data_loc", element)) => (Place::Dynamic, without_brackets(element)),
            Some(("__rel_loc", element)) => (Place::Relative, without_brackets(element)),
            _ if self.size == 0 || is_stack => (Place::Tail, self.c_type),
            _ => (Place::Fixed, self.c_type),
        };
        let is_scalar = place == Place::Fixed && self.bound.is_none();
        let shape = match c_type {
            _ if is_scalar && matches!(self.size, 1 | 2 | 4 | 8) => Shape::Number,
            _ if is_scalar => Shape::Array(1),
            "char" | "const char" => Shape::Text,
            _ => Shape::Array(self.element_size(c_type, abi)),
        };
        let narrow = |number| u16::try_from(number).map_err(|_| FormatError::Field);
        let (offset, size) = (narrow(self.offset)?, narrow(self.size)?);
        let field = Field { offset, size, signed: self.signed, place, shape };
        Ok(Declaration { name: self.name, c_type, field })
    }

    fn element_size(&self, c_type: &str, abi: Abi) -> u8 {
        let count = self.bound.and_then(number);
        if let Some(size @ (1 | 2 | 4 | 8)) = count.and_then(|count| self.size.checked_div(count)) {
            return size as u8;
        }
        match c_type.strip_prefix("unsigned ").unwrap_or(c_type).trim_start_matches('_') {
            "u64" | "s64" | "uint64_t" | "long long" => 8,
            "u32" | "s32" | "uint32_t" | "int" => 4,
            "u16" | "s16" | "uint16_t" | "short" => 2,
            "long" => abi.long_size,
            pointer if pointer.ends_with('*') => abi.long_size,
            _ => 1,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_declaration_is_understood() {
        let text = "name: sample\nID: 509\nformat:\n\
            \tfield:struct xnthread * prev;\toffset:8;\tsize:8;\tsigned:0;\n\
            \tfield:__data_loc char[] name;\toffset:16;\tsize:4;\tsigned:0;\n\
            \tfield:__rel_loc u32[] ids;\toffset:20;\tsize:4;\tsigned:0;\n\
            \tfield:char comm[TASK_COMM_LEN];\toffset:24;\tsize:16;\tsigned:1;\n\
            \tfield:unsigned long args[6];\toffset:40;\tsize:48;\tsigned:0;\n\
            \tfield:char buf;\toffset:88;\tsize:0;\tsigned:0;\n\n\
            print fmt: \"%s\", __get_str(name)\n";
        let format = Format::parse(text, Abi::LITTLE_64).unwrap();
        assert_eq!((format.name, format.id), ("sample", 509));
        assert_eq!(format.print_format(), "\"%s\", __get_str(name)");
        let fields = format.fields().map(Result::unwrap);
        let found: Vec<_> = fields.map(|f| (f.name, f.field.place, f.field.shape)).collect();
        let expected = [
            ("prev", Place::Fixed, Shape::Number),
            ("name", Place::Dynamic, Shape::Text),
            ("ids", Place::Relative, Shape::Array(4)),
            ("comm", Place::Fixed, Shape::Text),
            ("args", Place::Fixed, Shape::Array(8)),
            ("buf", Place::Tail, Shape::Text),
        ];
        assert_eq!(found, expected);
    }

    #[test]
    fn damage_is_an_error() {
        assert_eq!(Format::parse("ID: 1\n", Abi::LITTLE_64).err(), Some(FormatError::Heading));
        let text = "name: a\nID: 1\n\tfield:int x;\toffset:70000;\tsize:4;\n";
        let format = Format::parse(text, Abi::LITTLE_64).unwrap();
        assert_eq!(format.fields().next(), Some(Err(FormatError::Field)));
    }
}
