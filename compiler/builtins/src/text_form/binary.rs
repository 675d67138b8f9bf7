//! BYTEA and UUID, which are held as lower-case hexadecimal digits.

use shardlift_plan::{Error, Result, SqlState};

use super::malformed;

/// Appends the digits that hold these bytes.
pub fn push_hex(bytes: &[u8], out: &mut String) {
    let digit = |nibble: u8| b"0123456789abcdef"[usize::from(nibble)];
    let digits = bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]);
    // SAFETY: the digits are ASCII.
    unsafe { out.as_mut_vec() }.extend(digits);
}

/// Reads `\x` and pairs of digits, or else text with `\\` and octal `\ooo` escapes.
pub(crate) fn parse_bytea(text: &str) -> Result<String> {
    let mut held = String::with_capacity(text.len());
    if let Some(digits) = text.strip_prefix("\\x") {
        for pairs in digits.split_ascii_whitespace() {
            if pairs.len() % 2 == 1 || !pairs.bytes().all(|digit| digit.is_ascii_hexdigit()) {
                let message = "invalid hexadecimal data: expected pairs of digits";
                return Err(Error::new(SqlState::INVALID_PARAMETER, message));
            }
            held.push_str(pairs);
        }
        held.make_ascii_lowercase();
        return Ok(held);
    }
    let mut bytes = text.as_bytes();
    loop {
        let byte;
        (byte, bytes) = match bytes {
            [] => return Ok(held),
            [b'\\', b'\\', rest @ ..] => (b'\\', rest),
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', rest @ ..] => {
                ((a & 7) << 6 | (b & 7) << 3 | (c & 7), rest)
            }
            [b'\\', ..] => return Err(malformed(SqlState::INVALID_TEXT, "bytea", text)),
            [byte, rest @ ..] => (*byte, rest),
        };
        push_hex(&[byte], &mut held);
    }
}

/// Reads 32 digits, perhaps in braces, with a hyphen allowed after every fourth but the last.
pub(crate) fn parse_uuid(text: &str) -> Result<String> {
    let bare = text.strip_prefix('{').and_then(|it| it.strip_suffix('}')).unwrap_or(text);
    let is_group = |group: &str| {
        !group.is_empty()
            && group.len().is_multiple_of(4)
            && group.bytes().all(|digit| digit.is_ascii_hexdigit())
    };
    let mut held: String = bare.split('-').collect();
    if held.len() != 32 || !bare.split('-').all(is_group) {
        return Err(malformed(SqlState::INVALID_TEXT, "uuid", text));
    }
    held.make_ascii_lowercase();
    Ok(held)
}

pub(super) fn write_uuid(held: &str, out: &mut String) {
    for (index, digit) in held.chars().enumerate() {
        if matches!(index, 8 | 12 | 16 | 20) {
            out.push('-');
        }
        out.push(digit);
    }
}
