//! C's tokens.

const OPERATORS: [&str; 9] = ["->", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Token<'a> {
    /// A name or a keyword.
    Word(&'a str),
    /// A number, with its suffix.
    Digits(&'a str),
    Character(u8),
    /// String literals that follow each other, joined.
    Text(Vec<u8>),
    Sign(&'a str),
}

pub fn split(mut text: &str) -> Option<Vec<Token<'_>>> {
    let mut tokens = Vec::new();
    loop {
        text = text.trim_start();
        let Some(first) = text.chars().next() else { return Some(tokens) };
        let word =
            text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len());
        let (token, length) = match first {
            '"' => quoted(text).map(|(bytes, length)| (Token::Text(bytes), length))?,
            '\'' => quoted(text)
                .and_then(|(bytes, length)| Some((Token::Character(*bytes.first()?), length)))?,
            '0'..='9' => (Token::Digits(&text[..word]), word),
            _ if word > 0 => (Token::Word(&text[..word]), word),
            _ if OPERATORS.iter().any(|sign| text.starts_with(sign)) => {
                (Token::Sign(&text[..2]), 2)
            }
            _ => (Token::Sign(text.get(..1)?), 1),
        };
        match (tokens.last_mut(), token) {
            (Some(Token::Text(before)), Token::Text(more)) => before.extend(more),
            (_, token) => tokens.push(token),
        }
        text = &text[length..];
    }
}

/// What a literal holds, and its length with its quotes.
fn quoted(text: &str) -> Option<(Vec<u8>, usize)> {
    let (mut rest, mut bytes) = (text.bytes(), Vec::new());
    let quote = rest.next()?;
    loop {
        bytes.push(match rest.next()? {
            end if end == quote => return Some((bytes, text.len() - rest.len())),
            b'\\' => match rest.next()? {
                b'n' => b'\n',
                b't' => b'\t',
                b'r' => b'\r',
                b'0' => 0,
                other => other,
            },
            byte => byte,
        });
    }
}
