//! Colours the text that is being typed.

use std::borrow::Cow;
use std::fmt::Write;

use console::Style;
use rustyline::highlight::{CmdKind, Highlighter};
use shardlift::{Lexeme, lexemes};

use super::Assistant;
use super::keywords::is_keyword;
use crate::printable::is_control;

impl Highlighter for Assistant<'_> {
    fn highlight<'l>(&self, input: &'l str, _cursor: usize) -> Cow<'l, str> {
        let mut shown = String::with_capacity(2 * input.len());
        for (lexeme, range) in lexemes(input) {
            let text = &input[range];
            let style = match lexeme {
                Lexeme::Word if is_keyword(text) => Style::new().blue().bold(),
                Lexeme::Word if text.starts_with(|c: char| c.is_ascii_digit()) => {
                    Style::new().magenta()
                }
                Lexeme::String => Style::new().green(),
                Lexeme::Comment => Style::new().dim(),
                _ => Style::new(),
            };
            // A pasted control character stays in the statement, but is not sent to the terminal.
            let text = text.replace(|c| is_control(c) && c != '\n' && c != '\t', "");
            _ = write!(shown, "{}", style.apply_to(text));
        }
        Cow::Owned(shown)
    }

    fn highlight_prompt<'b, 's: 'b, 'p: 'b>(&'s self, prompt: &'p str, _: bool) -> Cow<'b, str> {
        Cow::Owned(Style::new().bold().apply_to(prompt).to_string())
    }

    fn highlight_char(&self, _input: &str, _cursor: usize, kind: CmdKind) -> bool {
        kind != CmdKind::MoveCursor
    }
}
