//! Turns tokens into expressions. Anything that is not understood gives `None`.

use dovetrace_shared::kernel::{Abi, Field, Format, Shape};
use rustc_hash::FxHashMap;

use super::bytes::{Bytes, Table};
use super::number::{Number, Operator, Type};
use super::token::Token::{self, Character, Digits, Sign, Text, Word};
use super::{MAX_DEPTH, constants};

#[derive(Debug)]
pub enum Expression {
    Number(Number),
    Bytes(Bytes),
}

impl Expression {
    pub fn number(self) -> Option<Number> {
        if let Self::Number(number) = self { Some(number) } else { None }
    }

    /// As `%s` takes it.
    pub fn bytes(self) -> Bytes {
        match self {
            Self::Number(address) => Bytes::Pointed(address),
            Self::Bytes(bytes) => bytes,
        }
    }

    fn array(self) -> Option<Field> {
        if let Self::Bytes(Bytes::Field(field)) = self { Some(field) } else { None }
    }
}

/// The expressions between the commas.
pub fn arguments(tokens: &[Token<'_>], format: &Format<'_>, abi: Abi) -> Option<Vec<Expression>> {
    let fields = format.fields().flatten().map(|found| (found.name, found.field)).collect();
    let mut parser = Parser { tokens, fields, abi, depth: 0 };
    let mut arguments = vec![parser.expression()?];
    while parser.eat(",").is_some() {
        arguments.push(parser.expression()?);
    }
    parser.tokens.is_empty().then_some(arguments)
}

struct Parser<'a> {
    tokens: &'a [Token<'a>],
    fields: FxHashMap<&'a str, Field>,
    abi: Abi,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn next(&mut self) -> Option<&'a Token<'a>> {
        self.tokens.split_off_first()
    }

    fn eat(&mut self, sign: &str) -> Option<()> {
        (*self.tokens.first()? == Sign(sign)).then(|| self.tokens = &self.tokens[1..])
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.depth += 1;
        let parsed = if self.depth <= 2 * MAX_DEPTH { parse(self) } else { None };
        self.depth -= 1;
        parsed
    }

    fn expression(&mut self) -> Option<Expression> {
        let test = self.nested(|parser| parser.binary(1))?;
        if self.eat("?").is_none() {
            return Some(test);
        }
        let yes = self.nested(Self::expression)?;
        self.eat(":")?;
        match (test.number()?, yes, self.nested(Self::expression)?) {
            (test, Expression::Number(yes), Expression::Number(no)) => {
                shallow(Number::choice(test, yes, no))
            }
            (test, yes, no) => {
                Some(Expression::Bytes(Bytes::Choice(test, Box::new([yes.bytes(), no.bytes()]))))
            }
        }
    }

    fn binary(&mut self, least: u8) -> Option<Expression> {
        let mut left = self.nested(Self::unary)?;
        while let Some(Sign(sign)) = self.tokens.first()
            && let Some((operator, strength)) = Operator::of(sign).filter(|found| found.1 >= least)
        {
            self.next();
            let right = self.nested(|parser| parser.binary(strength + 1))?;
            left = shallow(Number::binary(operator, left.number()?, right.number()?))?;
        }
        Some(left)
    }

    fn unary(&mut self) -> Option<Expression> {
        if let Some(c_type) = self.cast() {
            return match (self.nested(Self::unary)?, c_type) {
                (Expression::Number(number), Some(c_type)) => shallow(number.cast(c_type)),
                (same, _) => Some(same),
            };
        }
        let (operator, left) = match self.tokens.first()? {
            Sign("-") => (Operator::Subtract, 0),
            Sign("+") => (Operator::Add, 0),
            Sign("!") => (Operator::Equal, 0),
            Sign("~") => (Operator::BitXor, -1),
            Sign("&") => return self.next().and_then(|_| self.address()),
            _ => return self.indexed(),
        };
        self.next();
        let operand = self.nested(Self::unary)?.number()?;
        shallow(Number::binary(operator, Number::constant(left, Type::INT), operand))
    }

    /// Takes a type in parentheses. One that is not known changes nothing.
    fn cast(&mut self) -> Option<Option<Type>> {
        let (words, rest) = self.type_words()?;
        let c_type = Type::named(&words, self.abi);
        let precedes_operand =
            !matches!(rest.first()?, Sign(sign) if !matches!(*sign, "(" | "~" | "!"));
        (c_type.is_some() || precedes_operand).then(|| self.tokens = rest)?;
        Some(c_type)
    }

    fn type_words(&self) -> Option<(Vec<&'a str>, &'a [Token<'a>])> {
        let inside = self.tokens.strip_prefix(&[Sign("(")])?;
        let word = |token: &Token<'a>| {
            if let Word(word) | Sign(word @ "*") = *token { Some(word) } else { None }
        };
        let words: Vec<_> = inside.iter().map_while(word).collect();
        let rest = inside[words.len()..].strip_prefix(&[Sign(")")])?;
        Some((words, rest))
    }

    fn address(&mut self) -> Option<Expression> {
        let [Word("REC"), Sign("->"), ..] = self.tokens else { return None };
        self.tokens = &self.tokens[2..];
        Some(Expression::Bytes(Bytes::Field(self.field()?)))
    }

    fn indexed(&mut self) -> Option<Expression> {
        // With a cast to another pointer, the elements would not be the field's own.
        let is_cast = matches!(self.tokens, [Sign("("), Sign("("), ..]);
        let value = self.primary()?;
        if self.eat("[").is_none() {
            return Some(value);
        }
        let index = self.expression()?.number()?;
        self.eat("]").filter(|()| !is_cast)?;
        shallow(Number::element(value.array()?, index))
    }

    fn primary(&mut self) -> Option<Expression> {
        if let [Word("REC"), Sign("->"), rest @ ..]
        | [Sign("("), Word("REC"), Sign(")"), Sign("->"), rest @ ..] = self.tokens
        {
            self.tokens = rest;
            let field = self.field()?;
            let is_number = field.shape == Shape::Number;
            return if is_number {
                shallow(Number::field(field))
            } else {
                Some(Expression::Bytes(Bytes::Field(field)))
            };
        }
        let int = |value| shallow(Number::constant(value, Type::INT));
        match self.next()? {
            Text(text) => Some(Expression::Bytes(Bytes::Literal(text.clone()))),
            Character(byte) => int((*byte).into()),
            Digits(digits) => shallow(literal(digits, self.abi)?),
            Sign("(") => self.expression().filter(|_| self.eat(")").is_some()),
            Word("sizeof") => {
                let (words, rest) = self.type_words()?;
                self.tokens = rest;
                int(Type::named(&words, self.abi)?.size.into())
            }
            Word(name) if self.eat("(").is_some() => {
                self.call(name).filter(|_| self.eat(")").is_some())
            }
            Word(name) => int(constants::value(name)?),
            Sign(_) => None,
        }
    }

    fn field(&mut self) -> Option<Field> {
        let Word(name) = self.next()? else { return None };
        self.fields.get(name).copied()
    }

    /// The next argument of a call.
    fn argument(&mut self) -> Option<Expression> {
        self.eat(",");
        self.expression()
    }

    fn call(&mut self, name: &str) -> Option<Expression> {
        let mask = if name.ends_with("_u64") || self.abi.long_size == 8 {
            u64::MAX
        } else {
            u32::MAX.into()
        };
        let bytes = match name.replace("_rel_", "_").as_str() {
            "__get_str" | "__get_dynamic_array" | "__get_sockaddr" => Bytes::Field(self.field()?),
            "__get_dynamic_array_len" => return shallow(Number::length(self.field()?)),
            "__get_bitmask" | "__get_cpumask" => Bytes::Bitmask(self.field()?),
            "__builtin_expect" => return self.argument().filter(|_| self.argument().is_some()),
            "div_s64" | "div_u64" | "div64_s64" | "div64_u64" => {
                let c_type = Type { size: 8, signed: name.ends_with("s64") };
                let dividend = self.argument()?.number()?.cast(c_type);
                let divisor = self.argument()?.number()?;
                return shallow(Number::binary(Operator::Divide, dividend, divisor));
            }
            "__print_symbolic" | "__print_symbolic_u64" => {
                Bytes::Symbolic { value: self.argument()?.number()?, mask, table: self.table()? }
            }
            "__print_flags" | "__print_flags_u64" => {
                let value = self.argument()?.number()?;
                let Bytes::Literal(separator) = self.argument()?.bytes() else { return None };
                Bytes::Flags { value, mask, separator, table: self.table()? }
            }
            name @ ("__print_hex" | "__print_hex_str") => {
                let (field, length) = (self.argument()?.array()?, self.argument()?.number()?);
                Bytes::Hex {
                    field,
                    length,
                    separator: if name == "__print_hex" { " " } else { "" },
                }
            }
            "__print_array" => {
                let field = self.argument()?.array()?;
                Bytes::Array {
                    field,
                    count: self.argument()?.number()?,
                    size: self.argument()?.number()?,
                }
            }
            "cobalt_trace_parse_sched_params" => {
                let _output = self.next()?;
                Bytes::SchedParams {
                    policy: self.argument()?.number()?,
                    field: self.argument()?.array()?,
                }
            }
            _ => return None,
        };
        Some(Expression::Bytes(bytes))
    }

    /// Rows such as `{ 1, "name" }`. One whose value only the compiler knew is left out.
    fn table(&mut self) -> Option<Table> {
        let mut table = Table::new();
        while self.eat(",").is_some() && self.eat("{").is_some() {
            let end = self.tokens.iter().position(|token| matches!(token, Sign("{" | "}")))?;
            let (row, rest) = self.tokens.split_at(end);
            self.tokens = row;
            table.extend(self.row());
            self.tokens = rest;
            self.eat("}")?;
        }
        Some(table)
    }

    fn row(&mut self) -> Option<(u64, Vec<u8>)> {
        let value = self.argument()?.number()?.known()?;
        let Bytes::Literal(name) = self.argument()?.bytes() else { return None };
        Some((value as u64, name))
    }
}

fn shallow(number: Number) -> Option<Expression> {
    (number.depth <= MAX_DEPTH).then_some(Expression::Number(number))
}

/// A literal has the first type that its suffix allows and that holds it.
fn literal(text: &str, abi: Abi) -> Option<Number> {
    let text = text.to_ascii_lowercase();
    let (digits, suffix) = text.split_at(text.trim_end_matches(['u', 'l']).len());
    let (radix, digits) = match digits.strip_prefix("0x") {
        Some(digits) => (16, digits),
        None => (if digits.starts_with('0') { 8 } else { 10 }, digits),
    };
    let value = u64::from_str_radix(digits, radix).ok()?;
    let least = [4, abi.long_size, 8][suffix.matches('l').count().min(2)];
    let int_bits = if radix == 10 && !suffix.contains('u') { 31 } else { 32 };
    let size = if value >> int_bits == 0 { least } else { 8 };
    let signed = !suffix.contains('u') && value >> (8 * size.clamp(4, 8) - 1) == 0;
    Some(Number::constant(value as i64, Type { size, signed }))
}
