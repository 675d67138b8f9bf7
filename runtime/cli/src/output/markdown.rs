//! A table in GitHub's Markdown, in which no cell's text can act as markup.

use shardlift::Column;

use super::{Cells, Layout};
use crate::printable::printable;

pub struct Markdown;

impl Markdown {
    pub fn new(columns: &[Column], follows_another: bool, out: &mut Vec<u8>) -> Self {
        if follows_another {
            out.push(b'\n');
        }
        columns.iter().for_each(|column| cell(Some(&column.name), out));
        out.extend_from_slice(b"|\n");
        for column in columns {
            out.extend_from_slice(if column.ty.is_numeric() { b"| --: " } else { b"| --- " });
        }
        out.extend_from_slice(b"|\n");
        Self
    }
}

impl Layout for Markdown {
    fn rows(&mut self, cells: &mut Cells, out: &mut Vec<u8>) {
        for row in 0..cells.rows() {
            (0..cells.columns()).for_each(|column| cell(cells.get(row, column), out));
            out.extend_from_slice(b"|\n");
        }
    }
}

fn cell(text: Option<&str>, out: &mut Vec<u8>) {
    out.extend_from_slice(b"| ");
    // In italics, which no text can be.
    let Some(text) = text else { return out.extend_from_slice(b"*NULL* ") };
    for (index, line) in text.split('\n').enumerate() {
        if index > 0 {
            out.extend_from_slice(b"<br>");
        }
        escape(printable(line).as_bytes(), out);
    }
    out.push(b' ');
}

fn escape(text: &[u8], out: &mut Vec<u8>) {
    let is_alphanumeric = |at: usize| text.get(at).is_some_and(u8::is_ascii_alphanumeric);
    for (at, &byte) in text.iter().enumerate() {
        let is_markup = match byte {
            // Inside a word, as in most column names, it marks nothing.
            b'_' => !(at > 0 && is_alphanumeric(at - 1) && is_alphanumeric(at + 1)),
            _ => br"\`*[]<>|&~$".contains(&byte),
        };
        if is_markup {
            out.push(b'\\');
        }
        out.push(byte);
    }
}
