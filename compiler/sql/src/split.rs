//! Finds the end of a statement without parsing it, so that a script can run as it arrives.

use std::ops::Range;

/// What can be told of a piece of text that need not be whole or right.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lexeme {
    /// A keyword, a name or digits.
    Word,
    QuotedName,
    String,
    Comment,
    /// Any other one character, blanks included.
    Symbol,
}

/// The length of the first statement of `text`, its `;` included. `None` if there is no `;`
/// outside quotes and comments.
pub fn split(text: &str) -> Option<usize> {
    lexemes(text)
        .map(|(_, range)| range)
        .find(|it| text.as_bytes()[it.start] == b';')
        .map(|it| it.end)
}

/// About how much memory parsing and binding `text` takes, beyond what any statement may have
/// without asking. A syntax tree is several hundred times as large as its text.
pub fn counted_parsing_bytes(text: &str) -> usize {
    const UNCOUNTED: usize = 256 << 20;
    const PER_QUERY: usize = 12_000;
    if text.len() < UNCOUNTED / PER_QUERY {
        return 0;
    }
    let bytes = lexemes(text).map(|(lexeme, range)| match (lexeme, &text[range]) {
        (Lexeme::Word, word) if word.eq_ignore_ascii_case("select") => PER_QUERY,
        (Lexeme::Symbol, " " | "\n" | "\t" | "\r") => 200,
        (_, other) => 600 + 4 * other.len(),
    });
    bytes.sum::<usize>().saturating_sub(UNCOUNTED)
}

/// All of `text`, piece by piece. A quote or a comment that is never closed takes the rest.
pub fn lexemes(text: &str) -> impl Iterator<Item = (Lexeme, Range<usize>)> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let rest = &text.as_bytes()[at..];
        let (lexeme, length) = match rest {
            [] => return None,
            [b'"', ..] => (Lexeme::QuotedName, quoted_length(rest, false)),
            [b'\'', ..] => (Lexeme::String, quoted_length(rest, false)),
            [b'e' | b'E', b'\'', ..] => {
                (Lexeme::String, quoted_length(&rest[1..], true).map(|it| it + 1))
            }
            [b'-', b'-', ..] => {
                (Lexeme::Comment, rest.iter().position(|byte| b"\r\n".contains(byte)))
            }
            [b'/', b'*', ..] => (Lexeme::Comment, comment_length(rest)),
            [b'$', ..] => match dollar_quoted_length(&text[at..]) {
                Some(1) => (Lexeme::Symbol, Some(1)),
                length => (Lexeme::String, length),
            },
            [first, ..] if is_letter(*first) => {
                (Lexeme::Word, rest.iter().position(|&byte| !is_letter(byte) && byte != b'$'))
            }
            _ => (Lexeme::Symbol, Some(1)),
        };
        let start = at;
        at += length.unwrap_or(rest.len());
        Some((lexeme, start..at))
    })
}

fn is_letter(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

fn quoted_length(bytes: &[u8], backslash_escapes: bool) -> Option<usize> {
    let (quote, mut at) = (bytes[0], 1);
    loop {
        at += match *bytes.get(at)? {
            b'\\' if backslash_escapes => 2,
            byte if byte != quote => 1,
            _ if bytes.get(at + 1) == Some(&quote) => 2,
            _ => return Some(at + 1),
        };
    }
}

/// Comments nest.
fn comment_length(bytes: &[u8]) -> Option<usize> {
    let (mut depth, mut at) = (1, 2);
    while depth > 0 {
        (depth, at) = match bytes.get(at..at + 2)? {
            b"/*" => (depth + 1, at + 2),
            b"*/" => (depth - 1, at + 2),
            _ => (depth, at + 1),
        };
    }
    Some(at)
}

/// The length of `$tag$...$tag$`, or 1 if the `$` opens no string.
fn dollar_quoted_length(text: &str) -> Option<usize> {
    let tag_end = 1 + text.bytes().skip(1).take_while(|&byte| is_letter(byte)).count();
    let bytes = text.as_bytes();
    if bytes.get(tag_end) != Some(&b'$') || bytes[1].is_ascii_digit() {
        return Some(1);
    }
    let (delimiter, rest) = text.split_at(tag_end + 1);
    Some(rest.find(delimiter)? + 2 * delimiter.len())
}
