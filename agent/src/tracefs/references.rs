//! Which of an event's fields refer to something that the host must be told of.

use dovetrace_shared::cores;
pub use dovetrace_shared::cores::Referent;
use dovetrace_shared::kernel::{Field, Format, Place, Shape};

/// The fields of one event that refer to something.
pub type References = heapless::Vec<(Referent, Field), 3>;

/// Finds them: as a core lists them, or else by the conversions in the event's print format.
pub fn of(format: &Format<'_>) -> References {
    let mut found = References::new();
    let mut add = |referent, name: &str| {
        let is_address = |field: &Field| field.shape == Shape::Number || field.place == Place::Tail;
        let field =
            format.field(name).filter(|field| is_address(field) && field.shape != Shape::Text);
        if let Some(field) = field.filter(|&field| !found.contains(&(referent, field))) {
            let _ = found.push((referent, field));
        }
    };
    let mut is_listed = false;
    for core in cores::all() {
        for &(_, name, referent) in core.references.iter().filter(|it| it.0 == format.name) {
            add(referent, name);
            is_listed = true;
        }
    }
    if !is_listed {
        printed(format.print_format().as_bytes(), &mut add);
    }
    found
}

/// Calls `add` with each field that is printed as a symbol or a string.
fn printed(print_format: &[u8], add: &mut dyn FnMut(Referent, &str)) {
    let mut rest = print_format;
    let text = next_argument(&mut rest);
    let mut conversions = text.split(|&byte| byte == b'%').skip(1);
    while let Some(conversion) = conversions.next() {
        if conversion.is_empty() {
            // This was `%%`.
            conversions.next();
            continue;
        }
        let letter = conversion.iter().position(u8::is_ascii_alphabetic).unwrap_or(0);
        for _ in conversion[..letter].iter().filter(|&&byte| byte == b'*') {
            next_argument(&mut rest);
        }
        let argument = next_argument(&mut rest);
        let referent = match conversion[letter..] {
            [b'p', b's' | b'S' | b'f' | b'F' | b'B', ..] => Referent::Symbols,
            [b's', ..] if argument.trim_ascii_start().starts_with(b"REC->") => Referent::String,
            _ => continue,
        };
        if let Some(at) = argument.windows(5).position(|start| start == b"REC->") {
            let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
            let name = argument[at + 5..].split(|byte| !is_word(byte)).next().unwrap_or_default();
            add(referent, crate::system::text::valid_text(name));
        }
    }
}

/// Takes the text up to the next comma that is outside all brackets and quotes.
fn next_argument<'a>(rest: &mut &'a [u8]) -> &'a [u8] {
    let (mut depth, mut quoted, mut escaped) = (0_i32, false, false);
    let end = rest.iter().position(|&byte| {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => quoted = !quoted,
            _ if quoted => {}
            b'(' | b'{' => depth += 1,
            b')' | b'}' => depth -= 1,
            _ => return byte == b',' && depth == 0,
        }
        false
    });
    let (argument, after) = rest.split_at(end.unwrap_or(rest.len()));
    *rest = after.get(1..).unwrap_or_default();
    argument
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conversions_are_paired_with_their_arguments() {
        let text = br#""a=%p, 5%% \"%*d\" %s " "f=%pS n=%-8s", REC->a, 2, REC->b, __print_flags(REC->c, ",", { 1, "x" }), (void *)REC->call_site, REC->why"#;
        let mut found = Vec::new();
        printed(text, &mut |referent, name| found.push((referent, name.to_owned())));
        assert_eq!(
            found,
            [(Referent::Symbols, "call_site".into()), (Referent::String, "why".into())]
        );
    }
}
