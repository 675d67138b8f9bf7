//! Aligned columns for a person to read, in the manner of psql.

use shardlift::{Column, Error};
use unicode_width::UnicodeWidthStr;

use super::{Cells, Layout};
use crate::printable::printable;

/// How much text is held back to find the columns' widths. After it, rows are printed page by
/// page, and a column widens if it must.
const PAGE_BYTES: usize = 4 << 20;

/// One huge cell must not pad every other row to its width.
const MAX_PADDED_WIDTH: usize = 200;

pub struct Table {
    columns: Vec<TableColumn>,
    /// The cells not yet printed, row by row.
    page: Vec<String>,
    page_bytes: usize,
    rows: u64,
    has_heading: bool,
}

struct TableColumn {
    name: String,
    width: usize,
    is_numeric: bool,
}

impl Table {
    pub fn new(columns: &[Column]) -> Self {
        let columns = columns.iter().map(|column| {
            let name = printable(&column.name).into_owned();
            TableColumn { width: name.width(), name, is_numeric: column.ty.is_numeric() }
        });
        let columns = columns.collect();
        Self { columns, page: Vec::new(), page_bytes: 0, rows: 0, has_heading: false }
    }

    fn print_page(&mut self, out: &mut Vec<u8>) {
        if !std::mem::replace(&mut self.has_heading, true) {
            self.print_row(self.columns.iter().map(|column| &column.name), out);
            let rules: Vec<_> =
                self.columns.iter().map(|column| "-".repeat(column.width + 2)).collect();
            out.extend_from_slice(rules.join("+").as_bytes());
            out.push(b'\n');
        }
        for row in self.page.chunks(self.columns.len().max(1)) {
            self.print_row(row.iter(), out);
        }
        self.page.clear();
        self.page_bytes = 0;
    }

    fn print_row<'a>(&self, cells: impl Iterator<Item = &'a String>, out: &mut Vec<u8>) {
        for (index, (text, column)) in cells.zip(&self.columns).enumerate() {
            let padding = column.width.saturating_sub(text.width());
            let (left, right) = match column.is_numeric {
                true => (padding, 0),
                false if index + 1 == self.columns.len() => (0, 0),
                false => (0, padding),
            };
            out.extend_from_slice(if index == 0 { b" " } else { b" | " });
            out.resize(out.len() + left, b' ');
            out.extend_from_slice(text.as_bytes());
            out.resize(out.len() + right, b' ');
        }
        out.push(b'\n');
    }
}

impl Layout for Table {
    fn rows(&mut self, cells: &mut Cells, out: &mut Vec<u8>) {
        for row in 0..cells.rows() {
            for (index, column) in self.columns.iter_mut().enumerate() {
                let text = printable(cells.get(row, index).unwrap_or("NULL")).into_owned();
                column.width = column.width.max(text.width().min(MAX_PADDED_WIDTH));
                self.page_bytes += text.len() + size_of::<String>();
                self.page.push(text);
            }
        }
        self.rows += cells.rows() as u64;
        if self.page_bytes >= PAGE_BYTES {
            self.print_page(out);
        }
    }

    fn end(&mut self, error: Option<&Error>, out: &mut Vec<u8>) {
        self.print_page(out);
        // A count would pass the rows off as the whole result.
        if error.is_none() {
            let noun = if self.rows == 1 { "row" } else { "rows" };
            out.extend_from_slice(format!("({} {noun})\n\n", self.rows).as_bytes());
        }
    }
}
