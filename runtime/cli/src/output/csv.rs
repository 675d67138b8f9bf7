//! CSV with a header, as PostgreSQL's COPY writes it: NULL is nothing, and empty text is `""`.

use shardlift::Column;

use super::{Cells, Layout};

pub struct Csv;

impl Csv {
    pub fn new(columns: &[Column], out: &mut Vec<u8>) -> Self {
        for (index, column) in columns.iter().enumerate() {
            field(index, Some(&column.name), out);
        }
        out.push(b'\n');
        Self
    }
}

impl Layout for Csv {
    fn rows(&mut self, cells: &mut Cells, out: &mut Vec<u8>) {
        for row in 0..cells.rows() {
            for column in 0..cells.columns() {
                field(column, cells.get(row, column), out);
            }
            out.push(b'\n');
        }
    }
}

fn field(column: usize, text: Option<&str>, out: &mut Vec<u8>) {
    if column > 0 {
        out.push(b',');
    }
    let Some(text) = text else { return };
    // PostgreSQL takes a bare `\.` for the end of the data.
    let needs_quotes = matches!(text, "" | "\\.")
        || text.bytes().any(|byte| matches!(byte, b',' | b'"' | b'\r' | b'\n'));
    if !needs_quotes {
        return out.extend_from_slice(text.as_bytes());
    }
    for piece in text.split('"') {
        out.push(b'"');
        out.extend_from_slice(piece.as_bytes());
        out.push(b'"');
    }
}
