//! Expressions that give an integer, by C's rules.

use dovetrace_shared::kernel::{Abi, Field, Record, Shape};

/// An integer type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type {
    pub size: u8,
    pub signed: bool,
}

impl Type {
    pub const INT: Self = Self { size: 4, signed: true };

    /// The type that these words name, if they are C's or the kernel's usual ones.
    pub fn named(words: &[&str], abi: Abi) -> Option<Self> {
        let has = |word| words.contains(&word);
        let last = words.last()?.trim_start_matches('_');
        let sized =
            last.trim_end_matches("_t").trim_start_matches(['u', 's']).trim_start_matches("int");
        let size = match (last, sized) {
            ("*" | "size_t" | "uintptr_t", _) => {
                return Some(Self { size: abi.long_size, signed: false });
            }
            (_, "8" | "16" | "32" | "64") => sized.parse::<u8>().ok()? / 8,
            ("char", _) => 1,
            _ if has("short") => 2,
            _ if words.iter().filter(|&&word| word == "long").count() == 2 => 8,
            _ if has("long") => abi.long_size,
            ("int" | "unsigned" | "pid_t", _) => 4,
            _ => return None,
        };
        Some(Self { size, signed: !has("unsigned") && !last.starts_with('u') })
    }

    /// `bits` as a value of this type.
    #[inline]
    pub fn fit(self, bits: i64) -> i64 {
        let unused = 64 - 8 * u32::from(self.size.clamp(1, 8));
        if self.signed {
            (bits << unused) >> unused
        } else {
            (((bits as u64) << unused) >> unused) as i64
        }
    }

    /// The type in which values of two types are combined.
    fn common(self, other: Self) -> Self {
        let size = self.size.max(other.size).max(4);
        Self { size, signed: [self, other].iter().all(|one| one.signed || one.size < size) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Multiply,
    Divide,
    Remainder,
    Add,
    Subtract,
    Left,
    Right,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Equal,
    Unequal,
    BitAnd,
    BitXor,
    BitOr,
    And,
    Or,
}

impl Operator {
    /// The operator with this sign, and how tightly it binds.
    pub fn of(sign: &str) -> Option<(Self, u8)> {
        Some(match sign {
            "*" => (Self::Multiply, 10),
            "/" => (Self::Divide, 10),
            "%" => (Self::Remainder, 10),
            "+" => (Self::Add, 9),
            "-" => (Self::Subtract, 9),
            "<<" => (Self::Left, 8),
            ">>" => (Self::Right, 8),
            "<" => (Self::Less, 7),
            "<=" => (Self::LessOrEqual, 7),
            ">" => (Self::Greater, 7),
            ">=" => (Self::GreaterOrEqual, 7),
            "==" => (Self::Equal, 6),
            "!=" => (Self::Unequal, 6),
            "&" => (Self::BitAnd, 5),
            "^" => (Self::BitXor, 4),
            "|" => (Self::BitOr, 3),
            "&&" => (Self::And, 2),
            "||" => (Self::Or, 1),
            _ => return None,
        })
    }

    fn apply(self, within: Type, left: i64, right: i64) -> i64 {
        let wide = |bits| {
            if within.signed {
                i128::from(within.fit(bits))
            } else {
                i128::from(within.fit(bits) as u64)
            }
        };
        let (a, b) = (wide(left), wide(right));
        let result = match self {
            Self::Multiply => a.wrapping_mul(b),
            Self::Divide => a.checked_div(b).unwrap_or(0),
            Self::Remainder => a.checked_rem(b).unwrap_or(0),
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Left => a << (b & 63),
            Self::Right => a >> (b & 63),
            Self::Less => (a < b).into(),
            Self::LessOrEqual => (a <= b).into(),
            Self::Greater => (a > b).into(),
            Self::GreaterOrEqual => (a >= b).into(),
            Self::Equal => (a == b).into(),
            Self::Unequal => (a != b).into(),
            Self::BitAnd => a & b,
            Self::BitXor => a ^ b,
            Self::BitOr => a | b,
            Self::And => (a != 0 && b != 0).into(),
            Self::Or => (a != 0 || b != 0).into(),
        };
        result as i64
    }
}

#[derive(Debug)]
enum Node {
    Constant(i64),
    Field(Field),
    Length(Field),
    Element(Field, Box<Number>),
    Binary(Operator, Type, Box<[Number; 2]>),
    Choice(Box<[Number; 3]>),
}

/// An expression and its type. Parts that need no record are worked out as it is built.
#[derive(Debug)]
pub struct Number {
    node: Node,
    pub c_type: Type,
    pub depth: usize,
}

impl Number {
    pub fn constant(value: i64, c_type: Type) -> Self {
        Self { node: Node::Constant(c_type.fit(value)), c_type, depth: 0 }
    }

    pub fn field(field: Field) -> Self {
        Self {
            node: Node::Field(field),
            c_type: Type { size: field.size as u8, signed: field.signed },
            depth: 0,
        }
    }

    /// How many bytes an array has.
    pub fn length(field: Field) -> Self {
        Self { node: Node::Length(field), c_type: Type::INT, depth: 0 }
    }

    pub fn element(field: Field, index: Self) -> Self {
        let size = if let Shape::Array(size) = field.shape { size } else { 1 };
        let (c_type, depth) = (Type { size, signed: field.signed }, index.depth + 1);
        Self { node: Node::Element(field, Box::new(index)), c_type, depth }
    }

    pub fn cast(self, c_type: Type) -> Self {
        // Adding nothing keeps the value as its own type has it, before the new type cuts it.
        let zero = Self::constant(0, self.c_type);
        Self::combined(Operator::Add, self.c_type, c_type, [self, zero])
    }

    pub fn binary(operator: Operator, left: Self, right: Self) -> Self {
        use Operator::{
            And, Equal, Greater, GreaterOrEqual, Left, Less, LessOrEqual, Or, Right, Unequal,
        };
        let within = left.c_type.common(if matches!(operator, Left | Right) {
            Type::INT
        } else {
            right.c_type
        });
        let is_test = matches!(
            operator,
            Less | LessOrEqual | Greater | GreaterOrEqual | Equal | Unequal | And | Or
        );
        Self::combined(operator, within, if is_test { Type::INT } else { within }, [left, right])
    }

    fn combined(operator: Operator, within: Type, c_type: Type, parts: [Self; 2]) -> Self {
        if let [Some(left), Some(right)] = parts.each_ref().map(Self::known) {
            return Self::constant(operator.apply(within, left, right), c_type);
        }
        let depth = parts[0].depth.max(parts[1].depth) + 1;
        Self { node: Node::Binary(operator, within, Box::new(parts)), c_type, depth }
    }

    pub fn choice(test: Self, yes: Self, no: Self) -> Self {
        let (c_type, depth) =
            (yes.c_type.common(no.c_type), test.depth.max(yes.depth).max(no.depth) + 1);
        match test.known() {
            Some(known) => (if known == 0 { no } else { yes }).cast(c_type),
            None => Self { node: Node::Choice(Box::new([test, yes, no])), c_type, depth },
        }
    }

    /// Its value, if that needs no record.
    pub fn known(&self) -> Option<i64> {
        if let Node::Constant(value) = self.node { Some(value) } else { None }
    }

    #[inline]
    pub fn value(&self, record: Record<'_>) -> i64 {
        match self.node {
            Node::Constant(value) => value,
            Node::Field(field) => record.signed(field),
            _ => self.c_type.fit(self.computed(record)),
        }
    }

    fn computed(&self, record: Record<'_>) -> i64 {
        match &self.node {
            Node::Constant(_) | Node::Field(_) => self.value(record),
            Node::Length(field) => record.field(*field).len() as i64,
            Node::Element(field, index) => {
                record.array(*field).nth(index.value(record) as usize).unwrap_or(0) as i64
            }
            Node::Binary(operator, within, parts) => {
                operator.apply(*within, parts[0].value(record), parts[1].value(record))
            }
            Node::Choice(parts) => {
                parts[if parts[0].value(record) == 0 { 2 } else { 1 }].value(record)
            }
        }
    }
}
