//! One line of JSON for each statement.

use shardlift::{Column, DataType, Error, split_array};

use super::{Cells, Layout};

pub struct Json {
    types: Vec<DataType>,
    has_rows: bool,
}

impl Json {
    pub fn new(columns: &[Column], out: &mut Vec<u8>) -> Self {
        out.extend_from_slice(br#"{"columns":["#);
        for (index, column) in columns.iter().enumerate() {
            if index > 0 {
                out.push(b',');
            }
            object(&[("name", &column.name), ("type", &column.ty.to_string())], out);
        }
        out.extend_from_slice(br#"],"rows":["#);
        Self { types: columns.iter().map(|column| column.ty).collect(), has_rows: false }
    }
}

impl Layout for Json {
    fn rows(&mut self, cells: &mut Cells, out: &mut Vec<u8>) {
        for row in 0..cells.rows() {
            if std::mem::replace(&mut self.has_rows, true) {
                out.push(b',');
            }
            out.push(b'[');
            for (column, ty) in self.types.iter().enumerate() {
                if column > 0 {
                    out.push(b',');
                }
                value(cells.get(row, column), *ty, out);
            }
            out.push(b']');
        }
    }

    fn end(&mut self, error: Option<&Error>, out: &mut Vec<u8>) {
        out.push(b']');
        if let Some(error) = error {
            out.push(b',');
            error_member(error, out);
        }
        out.extend_from_slice(b"}\n");
    }
}

pub fn status(tag: &str, out: &mut Vec<u8>) {
    object(&[("status", tag)], out);
    out.push(b'\n');
}

pub fn error(error: &Error, out: &mut Vec<u8>) {
    out.push(b'{');
    error_member(error, out);
    out.extend_from_slice(b"}\n");
}

fn error_member(error: &Error, out: &mut Vec<u8>) {
    out.extend_from_slice(br#""error":"#);
    object(&[("code", error.code().as_str()), ("message", error.message())], out);
}

fn value(text: Option<&str>, ty: DataType, out: &mut Vec<u8>) {
    let bare = match text {
        None => "null",
        Some(text) if let Some(element) = ty.element() => {
            out.push(b'[');
            for (index, item) in split_array(text).into_iter().flatten().enumerate() {
                out.extend((index > 0).then_some(b','));
                value(item.as_deref(), element, out);
            }
            "]"
        }
        Some("t") if ty == DataType::Boolean => "true",
        Some(_) if ty == DataType::Boolean => "false",
        // Without its point, a whole float would be read back as an integer.
        Some(text) if ty.is_float() && text.bytes().all(|c| c == b'-' || c.is_ascii_digit()) => {
            out.extend_from_slice(text.as_bytes());
            ".0"
        }
        // NaN and the infinities end in a letter. Any other number's text form is also JSON's.
        Some(text) if ty.is_numeric() && text.ends_with(|c: char| c.is_ascii_digit()) => text,
        Some(text) => return string(text, out),
    };
    out.extend_from_slice(bare.as_bytes());
}

fn object(members: &[(&str, &str)], out: &mut Vec<u8>) {
    for (index, (name, text)) in members.iter().enumerate() {
        out.push(if index == 0 { b'{' } else { b',' });
        string(name, out);
        out.push(b':');
        string(text, out);
    }
    out.push(b'}');
}

fn string(text: &str, out: &mut Vec<u8>) {
    serde_json::to_writer(out, text).expect("writing a string to memory cannot fail");
}
