//! PostgreSQL's regular expressions, in linear time.

mod direct;
mod similar;
mod translate;

use std::cell::{OnceCell, RefCell};
use std::ops::Range;

use direct::{Direct, GaveUp};
use regex_automata::meta::{self, Cache};
use regex_automata::util::primitives::NonMaxUsize;
use regex_automata::{Anchored, Input, MatchKind};
use regex_syntax::hir::{Hir, Look};
use shardlift_plan::{Error, Result, SqlState};
pub use similar::similar_to_regex;
use translate::{Preference, Translation, translate};

/// The most bytes in a pattern. Compiling takes memory in proportion before it can give up.
const LONGEST_PATTERN: usize = 32 << 10;

/// What the letters of a flags argument ask for, but for `g`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Flags {
    any_case: bool,
    /// `.` and negated brackets do not match a newline.
    stops_at_lines: bool,
    /// `^` and `$` match at each line.
    anchors_at_lines: bool,
    expanded: bool,
    literal: bool,
}

impl Flags {
    /// Also tells whether `g` is among the letters.
    pub fn parse(letters: &str) -> Result<(Self, bool)> {
        let mut flags = Self::default();
        letters.chars().filter(|&letter| letter != 'g').try_for_each(|letter| flags.set(letter))?;
        Ok((flags, letters.contains('g')))
    }

    fn set(&mut self, letter: char) -> Result<()> {
        match letter {
            'i' | 'c' => self.any_case = letter == 'i',
            'x' | 't' => self.expanded = letter == 'x',
            'q' => self.literal = true,
            'n' | 'm' | 'p' | 'w' | 's' => {
                self.stops_at_lines = !matches!(letter, 'w' | 's');
                self.anchors_at_lines = !matches!(letter, 'p' | 's');
            }
            'b' | 'e' => return Err(Error::unsupported("a basic or extended regular expression")),
            _ => {
                let message = format!("invalid regular expression option: \"{letter}\"");
                return Err(Error::new(SqlState::INVALID_PARAMETER, message));
            }
        }
        Ok(())
    }
}

fn invalid(reason: &str) -> Error {
    let message = format!("invalid regular expression: {reason}");
    Error::new(SqlState::INVALID_REGULAR_EXPRESSION, message)
}

fn parsed(translation: &Translation) -> Result<Hir> {
    regex_syntax::parse(&translation.pattern).map_err(|_| invalid("it is malformed"))
}

/// A compiled pattern, for one thread.
pub struct Regex {
    translation: Translation,
    /// Finds the leftmost match, and of those the one that a backtracking search would.
    leftmost: Automaton,
    /// Mostly finds the same sooner.
    direct: Option<Direct>,
    /// Finds the other matches at the same place. Many patterns and uses never need it.
    exhaustive: OnceCell<Result<Automaton>>,
}

struct Automaton {
    regex: meta::Regex,
    cache: RefCell<Cache>,
}

impl Automaton {
    fn new(pattern: &Hir, kind: MatchKind) -> Result<Self> {
        let config = meta::Config::new().match_kind(kind);
        let regex =
            meta::Builder::new().configure(config).build_from_hir(pattern).map_err(|error| {
                invalid(if error.size_limit().is_some() {
                    "it is too complex"
                } else {
                    "it is malformed"
                })
            })?;
        Ok(Self { cache: RefCell::new(regex.create_cache()), regex })
    }

    fn search(&self, input: &Input, groups: &mut Groups) -> Option<Range<usize>> {
        self.regex.search_slots_with(&mut self.cache.borrow_mut(), input, groups.0)?;
        groups.range(0)
    }
}

/// Where the whole match, which is group 0, and the first groups in it start and end.
pub struct Groups<'a>(&'a mut [Option<NonMaxUsize>]);

impl Groups<'_> {
    /// Calls `work` with room for the whole match and so many groups.
    pub fn with<T>(count: usize, work: impl FnOnce(&mut Groups) -> T) -> T {
        match [None; 20].get_mut(..2 + 2 * count) {
            Some(slots) => work(&mut Groups(slots)),
            None => work(&mut Groups(&mut vec![None; 2 + 2 * count])),
        }
    }

    /// `None` if the group took no part in the match.
    #[inline]
    pub fn range(&self, group: usize) -> Option<Range<usize>> {
        Some((*self.0.get(2 * group)?)?.get()..self.0[2 * group + 1]?.get())
    }
}

impl Regex {
    pub fn new(pattern: &str, flags: Flags) -> Result<Self> {
        if pattern.len() > LONGEST_PATTERN {
            return Err(invalid("it is longer than 32 kB"));
        }
        let mut translation = translate(pattern, flags)?;
        let pattern = parsed(&translation)?;
        // Matches that must end with the text do not differ in length.
        translation
            .preference
            .take_if(|_| pattern.properties().look_set_suffix().contains(Look::End));
        let leftmost = Automaton::new(&pattern, MatchKind::LeftmostFirst)?;
        Ok(Self {
            translation,
            leftmost,
            direct: Direct::new(&pattern),
            exhaustive: OnceCell::new(),
        })
    }

    /// An estimate of its memory, once searches have filled its caches.
    pub fn bytes(&self) -> usize {
        2 * self.leftmost.regex.memory_usage() + (32 << 10)
    }

    /// The number of capturing groups.
    pub fn groups(&self) -> usize {
        self.leftmost.regex.captures_len() - 1
    }

    pub fn is_match(&self, text: &str) -> bool {
        let Automaton { regex, cache } = &self.leftmost;
        regex.search_half_with(&mut cache.borrow_mut(), &Input::new(text).earliest(true)).is_some()
    }

    /// The match that a backtracking search would find.
    #[inline]
    fn first(&self, text: &str, from: usize, groups: &mut Groups) -> Option<Range<usize>> {
        let search = |from, groups: &mut Groups| {
            self.leftmost.search(&Input::new(text).range(from..), groups)
        };
        let Some(direct) = &self.direct else { return search(from, groups) };
        match direct.find(text, from, groups.0) {
            Ok(is_found) => groups.range(0).filter(|_| is_found),
            Err(GaveUp) if groups.0.len() == 2 => search(from, groups),
            Err(GaveUp) => {
                let found = search(from, &mut Groups(&mut [None; 2]))?;
                match direct.matches_at(text, found.clone(), groups.0) {
                    Ok(true) => groups.range(0),
                    _ => search(found.start, groups),
                }
            }
        }
    }

    /// The next match at or after `*from`, which is moved to where the one after may start.
    pub fn next(
        &self,
        text: &str,
        from: &mut usize,
        groups: &mut Groups,
    ) -> Result<Option<Range<usize>>> {
        if *from > text.len() {
            return Ok(None);
        }
        let Some(mut found) = self.first(text, *from, groups) else { return Ok(None) };
        let may_differ = |&it: &Preference| it == Preference::Shortest || found.end < text.len();
        if let Some(preference) = self.translation.preference.filter(may_differ) {
            let compile = || Automaton::new(&parsed(&self.translation)?, MatchKind::All);
            let exhaustive = self.exhaustive.get_or_init(compile).as_ref().map_err(Error::clone)?;
            let here = Input::new(text).range(found.start..).anchored(Anchored::Yes);
            let here = here.earliest(preference == Preference::Shortest);
            // Finding groups is many times slower than finding an end, which is mostly the same.
            let end = |groups: &mut Groups| exhaustive.search(&here, groups).map(|it| it.end);
            if groups.0.len() == 2 || Groups::with(0, end) != Some(found.end) {
                found = exhaustive.search(&here, groups).unwrap_or(found);
            }
        }
        let skipped = || text[found.end..].chars().next().map_or(1, char::len_utf8);
        *from = found.end + if found.is_empty() { skipped() } else { 0 };
        Ok(Some(found))
    }
}
