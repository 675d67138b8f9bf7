//! A quick way to the matches of patterns that repeat nothing but single characters, as most do.
//!
//! It tries the choices in order and backs up, reading a run of characters in one loop. It gives up
//! after a number of steps in proportion to the text, and the automata then do the work. They are
//! also quicker at finding where a match starts, unless that is plain.

use std::ops::Range;

use regex_automata::util::primitives::NonMaxUsize;
use regex_syntax::hir::{self, Hir, HirKind, Look};

use crate::bytes;

/// A search recurses once for each instruction, at most.
const MOST_INSTRUCTIONS: usize = 128;
const STEPS_PER_BYTE: usize = 4;

type Slots = [Option<NonMaxUsize>];

pub struct Direct {
    program: Vec<Instruction>,
    /// For each instruction, the bytes at which it and those after it can match.
    starts: Vec<ByteSet>,
    is_anchored: bool,
}

enum Instruction {
    Literal(Box<[u8]>),
    Run(Box<Run>),
    /// Notes the position in a slot.
    Save(usize),
    Start,
    End,
    /// Goes on at the first instruction, and if that fails at the second.
    Either(usize, usize),
    Jump(usize),
    Match,
}

type ByteSet = [bool; 256];

/// From `least` to `most` characters of a class.
struct Run {
    /// Has either all the bytes of characters beyond ASCII, or none.
    members: ByteSet,
    /// Whether the class has only some characters beyond ASCII, which `members` cannot tell.
    is_partial: bool,
    /// The bytes that are no members, if there is at most one.
    outsiders: Option<Vec<u8>>,
    least: u32,
    most: Option<u32>,
    is_greedy: bool,
}

/// The search needs too many steps, or has met a character that it cannot judge.
pub struct GaveUp;

impl Direct {
    /// `None` if the pattern is not of this kind.
    pub fn new(pattern: &Hir) -> Option<Self> {
        let mut program = Vec::new();
        compile(pattern, &mut program)?;
        program.push(Instruction::Match);
        // Jumps only go forwards.
        let mut starts = vec![[true; 256]; program.len()];
        for (at, instruction) in program.iter().enumerate().rev() {
            let begins_with = |byte: usize| match instruction {
                Instruction::Literal(text) => byte == usize::from(text[0]),
                Instruction::Run(run) => {
                    let may_be_member = run.members[byte] || run.is_partial && byte >= 0x80;
                    may_be_member || run.least == 0 && starts[at + 1][byte]
                }
                Instruction::Save(_) | Instruction::Start => starts[at + 1][byte],
                Instruction::End => false,
                &Instruction::Either(first, second) => starts[first][byte] || starts[second][byte],
                &Instruction::Jump(to) => starts[to][byte],
                Instruction::Match => true,
            };
            // No character starts with a byte that continues one.
            starts[at] = std::array::from_fn(|byte| byte >> 6 != 2 && begins_with(byte));
        }
        let is_anchored = pattern.properties().look_set_prefix().contains(Look::Start);
        Some(Self { program, starts, is_anchored })
    }

    /// Whether there is a match at or after `from`. If so, `slots` have the ends of its groups.
    #[inline]
    pub fn find(&self, text: &str, from: usize, slots: &mut Slots) -> Result<bool, GaveUp> {
        match &self.program[..] {
            _ if self.is_anchored => Ok(from == 0 && self.matches_at(text, 0..text.len(), slots)?),
            [Instruction::Run(run), Instruction::Match] => {
                let Some(skipped) = run.first_start(&text.as_bytes()[from..]) else {
                    return Ok(false);
                };
                let rest = from + skipped..text.len();
                self.matches_at(text, rest, slots)?.then_some(true).ok_or(GaveUp)
            }
            _ => Err(GaveUp),
        }
    }

    /// The same for a match that starts with `span`. The length of that bounds the steps.
    pub fn matches_at(
        &self,
        text: &str,
        span: Range<usize>,
        slots: &mut Slots,
    ) -> Result<bool, GaveUp> {
        slots.fill(None);
        slots[0] = NonMaxUsize::new(span.start);
        let steps = STEPS_PER_BYTE * span.len() + MOST_INSTRUCTIONS;
        Search { pattern: self, text: text.as_bytes(), slots, steps }.matches(0, span.start)
    }
}

fn compile(pattern: &Hir, program: &mut Vec<Instruction>) -> Option<()> {
    (program.len() < MOST_INSTRUCTIONS).then_some(())?;
    let here = program.len();
    match pattern.kind() {
        HirKind::Empty => {}
        HirKind::Literal(text) => program.push(Instruction::Literal(text.0.clone())),
        HirKind::Class(_) => program.push(Run::of(pattern, 1, Some(1), true)?),
        HirKind::Look(Look::Start) => program.push(Instruction::Start),
        HirKind::Look(Look::End) => program.push(Instruction::End),
        HirKind::Repetition(it) if let Some(run) = Run::of(&it.sub, it.min, it.max, it.greedy) => {
            program.push(run);
        }
        HirKind::Repetition(hir::Repetition { min: 0, max: Some(1), greedy, sub }) => {
            program.push(Instruction::Match);
            compile(sub, program)?;
            let (with, without) = (here + 1, program.len());
            let (first, second) = if *greedy { (with, without) } else { (without, with) };
            program[here] = Instruction::Either(first, second);
        }
        HirKind::Capture(group) => {
            program.push(Instruction::Save(2 * group.index as usize));
            compile(&group.sub, program)?;
            program.push(Instruction::Save(2 * group.index as usize + 1));
        }
        HirKind::Concat(parts) => parts.iter().try_for_each(|part| compile(part, program))?,
        HirKind::Alternation(choices) => compile_choices(choices, program)?,
        HirKind::Look(_) | HirKind::Repetition(_) => return None,
    }
    Some(())
}

/// A `Match` holds the place of an instruction until it is known where that goes.
fn compile_choices(choices: &[Hir], program: &mut Vec<Instruction>) -> Option<()> {
    let ((last, others), mut exits) = (choices.split_last()?, Vec::new());
    for choice in others {
        let fork = program.len();
        program.push(Instruction::Match);
        compile(choice, program)?;
        exits.push(program.len());
        program.push(Instruction::Match);
        program[fork] = Instruction::Either(fork + 1, program.len());
    }
    compile(last, program)?;
    let end = program.len();
    exits.into_iter().for_each(|exit| program[exit] = Instruction::Jump(end));
    Some(())
}

impl Run {
    /// `None` unless the pattern is one character.
    fn of(pattern: &Hir, least: u32, most: Option<u32>, is_greedy: bool) -> Option<Instruction> {
        let ranges: Vec<(char, char)> = match pattern.kind() {
            HirKind::Class(hir::Class::Unicode(class)) => {
                class.iter().map(|range| (range.start(), range.end())).collect()
            }
            HirKind::Literal(text) if let [byte] = *text.0 => vec![(byte.into(), byte.into())],
            _ => return None,
        };
        let &(last_start, last_end) = ranges.last()?;
        let has_all_others = last_start <= '\u{80}' && last_end == char::MAX;
        let mut members = [has_all_others; 256];
        for (member, letter) in members.iter_mut().zip('\0'..'\u{80}') {
            let mut earlier = ranges.iter().take_while(|(start, _)| *start <= letter);
            *member = earlier.any(|(_, end)| letter <= *end);
        }
        let outsiders = Vec::from_iter((0..=u8::MAX).filter(|&it| !members[usize::from(it)]));
        let outsiders = Some(outsiders).filter(|it| it.len() <= 1);
        let is_partial = !has_all_others && !last_end.is_ascii();
        let run = Self { members, is_partial, outsiders, least, most, is_greedy };
        Some(Instruction::Run(run.into()))
    }

    /// No match starts before this place, and in ASCII one starts there.
    fn first_start(&self, text: &[u8]) -> Option<usize> {
        let (least, mut streak) = (self.least as usize, 0);
        if least == 0 {
            return Some(0);
        }
        let may_be_member =
            |byte: u8| self.members[usize::from(byte)] | self.is_partial & (byte >= 0x80);
        if least == 1 && !self.is_partial {
            return text.iter().position(|&byte| self.members[usize::from(byte)]);
        }
        let last = text.iter().position(|&byte| {
            streak = std::hint::select_unpredictable(may_be_member(byte), streak + 1, 0);
            streak == least
        });
        Some(last? + 1 - least)
    }

    /// Where the character at `at` ends, if there is one and it is a member.
    #[inline(always)]
    fn step(&self, text: &[u8], at: usize) -> Result<Option<usize>, GaveUp> {
        match text.get(at) {
            Some(&byte) if self.members[usize::from(byte)] => {
                Ok(Some(at + byte.leading_ones().max(1) as usize))
            }
            Some(0x80..) if self.is_partial => Err(GaveUp),
            _ => Ok(None),
        }
    }

    /// Where it ends at the latest, if its least number of characters ends at `at`.
    #[inline(always)]
    fn reach(&self, text: &[u8], mut at: usize) -> Result<usize, GaveUp> {
        if let Some(most) = self.most {
            for _ in self.least..most {
                let Some(next) = self.step(text, at)? else { break };
                at = next;
            }
            return Ok(at);
        }
        let length = match self.outsiders.as_deref() {
            Some([]) => None,
            Some(&[outsider]) => memchr::memchr(outsider, &text[at..]),
            _ => text[at..].iter().position(|&byte| !self.members[usize::from(byte)]),
        };
        let end = length.map_or(text.len(), |length| at + length);
        self.step(text, end).map(|_| end)
    }
}

struct Search<'a> {
    pattern: &'a Direct,
    text: &'a [u8],
    slots: &'a mut Slots,
    /// How many are left.
    steps: usize,
}

impl Search<'_> {
    #[inline(always)]
    fn spend(&mut self, steps: usize) -> Result<(), GaveUp> {
        self.steps = self.steps.checked_sub(steps).ok_or(GaveUp)?;
        Ok(())
    }

    /// As `matches`, but tells most failures by one byte, and takes any position.
    #[inline(always)]
    fn tries(&mut self, next: usize, at: usize) -> Result<bool, GaveUp> {
        self.spend(1)?;
        match self.text.get(at) {
            Some(&byte) if !self.pattern.starts[next][usize::from(byte)] => Ok(false),
            _ => self.matches(next, at),
        }
    }

    /// Whether the instructions from `next` on match at `at`. Only if so do slots change.
    fn matches(&mut self, mut next: usize, mut at: usize) -> Result<bool, GaveUp> {
        loop {
            self.spend(1)?;
            next += 1;
            match &self.pattern.program[next - 1] {
                Instruction::Literal(wanted) => match self.text.get(at..at + wanted.len()) {
                    Some(found) if bytes::same(found, wanted) => at += wanted.len(),
                    _ => return Ok(false),
                },
                Instruction::Run(run) => return self.repeats(run, next, at),
                &Instruction::Save(slot) if slot < self.slots.len() => {
                    let matches = self.matches(next, at)?;
                    if matches {
                        self.slots[slot] = NonMaxUsize::new(at);
                    }
                    return Ok(matches);
                }
                Instruction::Start if at != 0 => return Ok(false),
                Instruction::End if at != self.text.len() => return Ok(false),
                Instruction::Save(_) | Instruction::Start | Instruction::End => {}
                &Instruction::Either(first, _) if self.tries(first, at)? => return Ok(true),
                &(Instruction::Either(_, to) | Instruction::Jump(to)) => next = to,
                Instruction::Match => {
                    self.slots[1] = NonMaxUsize::new(at);
                    return Ok(true);
                }
            }
        }
    }

    #[inline(always)]
    fn repeats(&mut self, run: &Run, next: usize, mut at: usize) -> Result<bool, GaveUp> {
        for _ in 0..run.least {
            self.spend(1)?;
            let Some(after) = run.step(self.text, at)? else { return Ok(false) };
            at = after;
        }
        if !run.is_greedy {
            for _ in run.least..run.most.unwrap_or(u32::MAX) {
                if self.tries(next, at)? {
                    return Ok(true);
                }
                let Some(after) = run.step(self.text, at)? else { return Ok(false) };
                at = after;
            }
            return self.tries(next, at);
        }
        let end = run.reach(self.text, at)?;
        self.spend((end - at) / STEPS_PER_BYTE)?;
        for end in (at..=end).rev() {
            if self.tries(next, end)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::seq::IndexedRandom;
    use rand::{Rng, SeedableRng};
    use regex_automata::Input;
    use regex_automata::nfa::thompson::pikevm::PikeVM;

    use super::*;

    fn pattern(random: &mut SmallRng, depth: u32) -> String {
        let atoms =
            ["a", "b", "/", "é", ".", "[^/]", "[ab]", r"\w", "[^é]", "(?s:.)", "ab", "^", "$"];
        let mut piece = |_| {
            let atom = match random.random_range(0..if depth == 0 { 1 } else { 6 }) {
                4 => format!("({})", pattern(random, depth - 1)),
                5 => format!("({}|{})", pattern(random, depth - 1), pattern(random, depth - 1)),
                _ => atoms.choose(random).unwrap().to_string(),
            };
            let counts = ["", "", "", "?", "??", "*", "+", "*?", "+?", "{2}", "{1,3}", "{0,2}?"];
            atom + counts[..if depth == 0 || random.random() { 12 } else { 5 }]
                .choose(random)
                .unwrap()
        };
        (0..=depth).map(&mut piece).collect()
    }

    #[test]
    fn it_finds_the_groups_that_an_automaton_does() {
        let (mut random, mut matches) = (SmallRng::seed_from_u64(1), 0);
        for depth in [0, 2, 2].repeat(600) {
            let pattern = pattern(&mut random, depth);
            let Some(direct) = Direct::new(&regex_syntax::parse(&pattern).unwrap()) else {
                continue;
            };
            let automaton = PikeVM::new(&pattern).unwrap();
            let mut cache = automaton.create_cache();
            for length in (0..12).chain(0..12) {
                let letters = (0..length).map(|_| {
                    *['a', 'a', 'b', 'b', '/', 'é', '€', '\n'].choose(&mut random).unwrap()
                });
                let text = String::from_iter(letters);
                let from = text.floor_char_boundary(random.random_range(0..3));
                let [mut found, mut expected] = [[None; 8]; 2];
                let input = Input::new(&text).range(from..);
                let is_expected =
                    automaton.search_slots(&mut cache, &input, &mut expected).is_some();
                let outcome = direct.find(&text, from, &mut found).or_else(|GaveUp| {
                    let start = expected[0].filter(|_| is_expected).map_or(from, |it| it.get());
                    direct.matches_at(&text, start..text.len(), &mut found)
                });
                let Ok(is_found) = outcome else { continue };
                assert_eq!(is_found, is_expected, "{pattern} in {text:?} from {from}");
                assert!(!is_found || found == expected, "{pattern} in {text:?} from {from}");
                matches += usize::from(is_found);
            }
        }
        assert!(matches > 3000, "{matches}");
    }
}
