//! Functions of BYTEA and UUID, which are held as two hexadecimal digits for each byte.

use std::fmt::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use md5::{Digest, Md5};
use sha2::{Sha224, Sha256, Sha384, Sha512};
use shardlift_plan::{Error, Result, SqlState};

use super::signature::{Bytea, Uuid, buffer};
use super::text::{bits, check_length, substring, substring_from};
use super::{Definition, define};
use crate::text_form::{parse_bytea, push_hex};

type Bytes<'a> = Bytea<&'a str>;

pub(super) const FUNCTIONS: &[Definition] = &[
    define("||", |Bytea(first), Bytea(second)| concatenate(first, second)),
    define("length", length),
    define("octet_length", length),
    define("bit_length", |bytes| bits(length(bytes))),
    define("substring", tail),
    define("substring", part),
    define("substr", tail),
    define("substr", part),
    define("get_byte", get_byte),
    define("md5", |text: &str| hex(&Md5::digest(text))),
    define("md5", |bytes| digest::<Md5>(bytes).0),
    define("sha224", digest::<Sha224>),
    define("sha256", digest::<Sha256>),
    define("sha384", digest::<Sha384>),
    define("sha512", digest::<Sha512>),
    define("encode", encode),
    define("decode", decode),
    define("convert_to", |text: &str, to| utf8(to).and_then(|()| held(text.as_bytes()))),
    define("convert_from", convert_from),
    define("gen_random_uuid", random_uuid).volatile(),
];

/// Base64 breaks its lines after so many bytes, which make 76 characters.
const BYTES_PER_LINE: usize = 57;

fn hex(bytes: &[u8]) -> String {
    let mut digits = buffer();
    push_hex(bytes, &mut digits);
    digits
}

fn held(bytes: &[u8]) -> Result<Bytea<String>> {
    check_length(2 * bytes.len()).map(|()| Bytea(hex(bytes)))
}

fn bytes_of(bytes: Bytes<'_>) -> impl Iterator<Item = u8> {
    let nibble = |digit: u8| (digit & 15) + 9 * (digit >> 6);
    bytes.0.as_bytes().chunks_exact(2).map(move |pair| nibble(pair[0]) << 4 | nibble(pair[1]))
}

fn concatenate<'a>(first: &'a str, second: &'a str) -> Bytea<[&'a str; 2]> {
    Bytea([first, second])
}

fn length(bytes: Bytes) -> i32 {
    (bytes.0.len() / 2) as i32
}

/// The position of a byte's first digit.
fn digit_position(byte: i64) -> i32 {
    (2 * byte - 1).clamp(1, i32::MAX.into()) as i32
}

fn tail(bytes: Bytes<'_>, start: i32) -> Bytes<'_> {
    Bytea(substring_from(bytes.0, digit_position(start.into())))
}

fn part(bytes: Bytes<'_>, start: i32, count: i32) -> Result<Bytes<'_>> {
    let first = digit_position(start.into());
    let digits = digit_position(i64::from(start) + i64::from(count)) - first;
    substring(bytes.0, first, if count < 0 { count } else { digits }).map(Bytea)
}

/// Counts from 0.
fn get_byte(bytes: Bytes, index: i32) -> Result<i32> {
    let last = length(Bytea(bytes.0)) - 1;
    let byte = bytes_of(tail(bytes, index.saturating_add(1))).next().filter(|_| index >= 0);
    byte.map(i32::from).ok_or_else(|| {
        let message = format!("index {index} out of valid range, 0..{last}");
        Error::new(SqlState::SUBSCRIPT_ERROR, message)
    })
}

fn digest<D: Digest>(bytes: Bytes) -> Bytea<String> {
    Bytea(hex(&D::digest(Vec::from_iter(bytes_of(bytes)))))
}

fn invalid(message: String) -> Error {
    Error::new(SqlState::INVALID_PARAMETER, message)
}

fn unknown_format(format: &str) -> Error {
    invalid(format!("unrecognized encoding: \"{format:.100}\""))
}

fn encode(bytes: Bytes, format: &str) -> Result<String> {
    let mut out = buffer();
    if format.eq_ignore_ascii_case("hex") {
        out.push_str(bytes.0);
    } else if format.eq_ignore_ascii_case("base64") {
        for line in Vec::from_iter(bytes_of(bytes)).chunks(BYTES_PER_LINE) {
            STANDARD.encode_string(line, &mut out);
            out.extend((line.len() == BYTES_PER_LINE).then_some('\n'));
        }
    } else if format.eq_ignore_ascii_case("escape") {
        for byte in bytes_of(bytes) {
            match byte {
                0 | 128.. => _ = write!(out, "\\{byte:03o}"),
                b'\\' => out.push_str(r"\\"),
                _ => out.push(byte.into()),
            }
        }
    } else {
        return Err(unknown_format(format));
    }
    check_length(out.len()).map(|()| out)
}

fn decode(text: &str, format: &str) -> Result<Bytea<String>> {
    match &*format.to_ascii_lowercase() {
        "hex" => parse_bytea(&["\\x", text].concat()).map(Bytea),
        // This is no escape, but would be read as the start of hexadecimal digits.
        "escape" if text.starts_with("\\x") => {
            Err(Error::new(SqlState::INVALID_TEXT, "invalid input syntax for type bytea"))
        }
        "escape" => parse_bytea(text).map(Bytea),
        "base64" => {
            let bytes = STANDARD.decode(String::from_iter(text.split_ascii_whitespace()));
            held(&bytes.map_err(|_| invalid("invalid base64 sequence".into()))?)
        }
        _ => Err(unknown_format(format)),
    }
}

fn utf8(encoding: &str) -> Result<()> {
    match ["utf8", "utf-8", "unicode"].iter().any(|name| encoding.eq_ignore_ascii_case(name)) {
        true => Ok(()),
        false => Err(Error::unsupported(format_args!("the encoding \"{encoding:.100}\""))),
    }
}

fn convert_from(bytes: Bytes, encoding: &str) -> Result<String> {
    utf8(encoding)?;
    let text = String::from_utf8(bytes_of(bytes).collect()).ok().filter(|it| !it.contains('\0'));
    text.ok_or_else(|| {
        Error::new(SqlState::INVALID_ENCODING, "invalid byte sequence for encoding \"UTF8\"")
    })
}

/// Of version 4.
fn random_uuid() -> Uuid<String> {
    let mut bytes: [u8; 16] = rand::random();
    bytes[6] = bytes[6] & 0x0f | 0x40;
    bytes[8] = bytes[8] & 0x3f | 0x80;
    Uuid(hex(&bytes))
}
