//! LIKE patterns. A pattern is cut at each `%` into pieces of a fixed number of characters, and
//! each piece is taken where it first fits, so that matching never backtracks.

use memchr::memmem::Finder;
use shardlift_plan::{Error, Result, SqlState};

use crate::bytes;

#[derive(Clone, Debug)]
pub struct Like {
    /// Must match at the start.
    first: Piece,
    middle: Vec<(Piece, Finder<'static>)>,
    /// Must match at the end. `None` if the pattern has no `%`.
    last: Option<Piece>,
}

/// Runs of literal text, each after a number of `_`. Only the last run may be empty.
#[derive(Clone, Debug, Default)]
struct Piece(Vec<(usize, String)>);

impl Like {
    /// SQL's default escape character is `Some('\\')`.
    pub fn new(pattern: &str, escape: Option<char>) -> Result<Self> {
        let (mut pieces, mut piece) = (Vec::new(), Piece::default());
        let mut chars = pattern.chars();
        while let Some(next) = chars.next() {
            match next {
                _ if Some(next) == escape => piece.push(chars.next().ok_or_else(dangling_escape)?),
                '%' => pieces.push(std::mem::take(&mut piece)),
                '_' => piece.push_wildcard(),
                _ => piece.push(next),
            }
        }
        let mut pieces = pieces.into_iter();
        let Some(first) = pieces.next() else {
            return Ok(Self { first: piece, middle: Vec::new(), last: None });
        };
        let with_finder = |piece: Piece| {
            let finder = Finder::new(&piece.0.first()?.1).into_owned();
            Some((piece, finder))
        };
        Ok(Self { first, middle: pieces.filter_map(with_finder).collect(), last: Some(piece) })
    }

    pub fn matches(&self, text: &str) -> bool {
        let Some(rest) = strip_runs(&self.first.0, text) else { return false };
        let Some(last) = &self.last else { return rest.is_empty() };
        let Some(rest) = last.strip_from_end(rest) else { return false };
        self.middle
            .iter()
            .try_fold(rest, |rest, (piece, finder)| piece.find(finder, rest))
            .is_some()
    }

    /// For a pattern that serves only one text, and whose only special character is `%`.
    pub fn matches_once(pattern: &str, text: &str) -> bool {
        let mut rest = Some(pattern);
        let mut pieces = std::iter::from_fn(|| {
            let pattern = rest?;
            let end = pattern.bytes().position(|byte| byte == b'%');
            rest = end.map(|end| &pattern[end + 1..]);
            Some((&pattern[..end.unwrap_or(pattern.len())], end.is_none()))
        });
        let Some((first, false)) = pieces.next() else { return text == pattern };
        let take = |text: &'_ str, (piece, is_last): (&str, bool)| match is_last {
            true => without_end(text, piece).map(|_| text.len()),
            false => Some(bytes::find(text.as_bytes(), piece.as_bytes())? + piece.len()),
        };
        without_start(text, first)
            .and_then(|text| pieces.try_fold(text, |text, piece| Some(&text[take(text, piece)?..])))
            .is_some()
    }

    /// Texts that every match contains, in this order. None is empty.
    pub fn literals(&self) -> impl Iterator<Item = &str> {
        let middle = self.middle.iter().map(|(piece, _)| piece);
        let pieces = std::iter::once(&self.first).chain(middle).chain(&self.last);
        pieces.flat_map(|piece| &piece.0).map(|(_, text)| &**text).filter(|text| !text.is_empty())
    }

    /// The start and the end, if the pattern is just these around a `%`.
    pub fn affixes(&self) -> Option<(&str, &str)> {
        Some((self.first.as_text()?, self.last.as_ref()?.as_text()?))
            .filter(|_| self.middle.is_empty())
    }

    /// Whether every match starts with the first of the [`literals`](Self::literals).
    pub fn is_anchored_at_start(&self) -> bool {
        matches!(self.first.0.first(), Some((0, _)))
    }
}

pub(crate) fn dangling_escape() -> Error {
    Error::new(SqlState::INVALID_ESCAPE, "LIKE pattern must not end with escape character")
}

impl Piece {
    fn as_text(&self) -> Option<&str> {
        match &self.0[..] {
            [] => Some(""),
            [(0, text)] => Some(text),
            _ => None,
        }
    }

    fn push(&mut self, literal: char) {
        match self.0.last_mut() {
            Some((_, text)) => text.push(literal),
            None => self.0.push((0, literal.into())),
        }
    }

    fn push_wildcard(&mut self) {
        match self.0.last_mut() {
            Some((wildcards, text)) if text.is_empty() => *wildcards += 1,
            _ => self.0.push((1, String::new())),
        }
    }

    fn strip_from_end<'a>(&self, text: &'a str) -> Option<&'a str> {
        self.0.iter().try_rfold(text, |text, (wildcards, literal)| {
            let mut chars = without_end(text, literal)?.chars();
            (0..*wildcards).try_for_each(|_| chars.next_back().map(drop))?;
            Some(chars.as_str())
        })
    }

    /// What follows the first match in `text`. `finder` looks for the first run.
    fn find<'a>(&self, finder: &Finder, text: &'a str) -> Option<&'a str> {
        let ((wildcards, literal), later) = self.0.split_first()?;
        let mut text = skip(text, *wildcards)?;
        loop {
            text = &text[finder.find(text.as_bytes())?..];
            if let Some(rest) = strip_runs(later, &text[literal.len()..]) {
                return Some(rest);
            }
            text = skip(text, 1)?;
        }
    }
}

fn strip_runs<'a>(runs: &[(usize, String)], text: &'a str) -> Option<&'a str> {
    runs.iter().try_fold(text, |text, (wildcards, literal)| {
        without_start(skip(text, *wildcards)?, literal)
    })
}

/// As `strip_prefix`, which would call `memcmp`.
#[inline(always)]
fn without_start<'a>(text: &'a str, start: &str) -> Option<&'a str> {
    let (head, rest) = text.split_at_checked(start.len())?;
    bytes::same(head.as_bytes(), start.as_bytes()).then_some(rest)
}

#[inline(always)]
fn without_end<'a>(text: &'a str, end: &str) -> Option<&'a str> {
    let (rest, tail) = text.split_at_checked(text.len().checked_sub(end.len())?)?;
    bytes::same(tail.as_bytes(), end.as_bytes()).then_some(rest)
}

#[inline(always)]
fn skip(text: &str, count: usize) -> Option<&str> {
    let mut chars = text.chars();
    (0..count).try_for_each(|_| chars.next().map(drop))?;
    Some(chars.as_str())
}
