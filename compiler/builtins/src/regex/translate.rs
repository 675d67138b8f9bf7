//! Rewrites PostgreSQL's advanced regular expressions in the syntax of the library.

use std::fmt::Write;

use shardlift_plan::{Error, Result};

use super::{Flags, invalid};

/// Which of the matches that start at one place PostgreSQL takes. The first quantifier decides,
/// unless the pattern is a choice of alternatives.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Preference {
    Longest,
    Shortest,
}

pub struct Translation {
    pub pattern: String,
    /// `None` if the match that a backtracking search finds first is sure to be the one.
    pub preference: Option<Preference>,
}

/// The classes of `[[:name:]]`, as parts of a bracket.
const CLASSES: [(&str, &str); 14] = [
    ("alnum", r"\p{Alphabetic}0-9"),
    ("alpha", r"\p{Alphabetic}"),
    ("ascii", "[:ascii:]"),
    ("blank", "[:blank:]"),
    ("cntrl", r"\p{Cc}"),
    ("digit", "0-9"),
    ("graph", r"[^\s\p{Cc}]"),
    ("lower", r"\p{Lowercase}"),
    ("print", r"\P{Cc}"),
    ("punct", r"[:punct:]\p{P}"),
    ("space", r"\s"),
    ("upper", r"\p{Uppercase}"),
    ("word", r"\w"),
    ("xdigit", "[:xdigit:]"),
];

enum Piece {
    Letter(char),
    Class(&'static str),
    Constraint(&'static str),
}

/// What a quantifier would apply to.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Operand {
    None,
    Letter,
    /// With whether it gave the group around it its preference.
    Group {
        decided: bool,
    },
}

struct Translator<'a> {
    rest: &'a str,
    flags: Flags,
    out: String,
    /// For each open group, the outermost first, the preference of what it holds so far.
    preferences: Vec<Option<Preference>>,
    /// Whether the pattern is more than a row of greedily repeated letters.
    has_choices: bool,
}

pub fn translate(mut pattern: &str, mut flags: Flags) -> Result<Translation> {
    if !flags.literal {
        if let Some(rest) = pattern.strip_prefix("***=") {
            (pattern, flags.literal) = (rest, true);
        } else if let Some((letters, rest)) =
            pattern.strip_prefix("(?").and_then(|it| it.split_once(')'))
            && letters.starts_with(|first: char| first.is_ascii_alphabetic())
        {
            let set = letters.chars().try_for_each(|letter| flags.set(letter));
            set.map_err(|_| invalid("invalid embedded option"))?;
            pattern = rest;
        }
    }
    let modes = [
        (flags.any_case, "(?i)"),
        (!flags.stops_at_lines, "(?s)"),
        (flags.anchors_at_lines, "(?m)"),
    ];
    let out = modes.iter().filter(|(on, _)| *on).map(|(_, mode)| *mode).collect();
    let mut translator =
        Translator { rest: pattern, flags, out, preferences: vec![None], has_choices: false };
    let mut operand = Operand::None;
    while let Some(next) = translator.take() {
        operand = translator.step(next, operand)?;
    }
    let [preference] = translator.preferences[..] else { return Err(unbalanced()) };
    Ok(Translation {
        pattern: translator.out,
        preference: preference.filter(|_| translator.has_choices),
    })
}

fn unbalanced() -> Error {
    invalid("parentheses () not balanced")
}

impl Translator<'_> {
    fn take(&mut self) -> Option<char> {
        let next = self.rest.chars().next()?;
        self.rest = &self.rest[next.len_utf8()..];
        Some(next)
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn step(&mut self, next: char, operand: Operand) -> Result<Operand> {
        let piece = match next {
            _ if self.flags.literal => Piece::Letter(next),
            _ if self.flags.expanded && next.is_whitespace() => return Ok(operand),
            '#' if self.flags.expanded => {
                self.rest = self.rest.split_once('\n').map_or("", |(_, rest)| rest);
                return Ok(operand);
            }
            '*' | '+' | '?' => return self.quantifier(next, operand),
            '{' if self.rest.starts_with(|first: char| first.is_ascii_digit()) => {
                return self.quantifier(next, operand);
            }
            '(' => self.open_group()?,
            ')' => {
                let inner = self.preferences.pop().flatten();
                let outer = self.preferences.last_mut().ok_or_else(unbalanced)?;
                let decided = outer.is_none();
                *outer = outer.or(inner);
                self.out.push(')');
                return Ok(Operand::Group { decided });
            }
            '|' => {
                self.has_choices = true;
                self.preferences.pop();
                self.preferences.push(Some(Preference::Longest));
                Piece::Constraint("|")
            }
            '^' => Piece::Constraint("^"),
            '$' => Piece::Constraint("$"),
            '.' => Piece::Class("."),
            '[' if self.eat("[:<:]]") => Piece::Constraint(r"\b{start}"),
            '[' if self.eat("[:>:]]") => Piece::Constraint(r"\b{end}"),
            '[' => return self.bracket().map(|()| Operand::Letter),
            '\\' => self.escape()?,
            _ => Piece::Letter(next),
        };
        self.push(&piece);
        Ok(if matches!(piece, Piece::Constraint(_)) { Operand::None } else { Operand::Letter })
    }

    fn push(&mut self, piece: &Piece) {
        match *piece {
            Piece::Letter(letter) if letter.is_alphanumeric() => self.out.push(letter),
            Piece::Letter(letter) => _ = write!(self.out, r"\x{{{:x}}}", u32::from(letter)),
            Piece::Class(text) | Piece::Constraint(text) => self.out.push_str(text),
        }
    }

    fn open_group(&mut self) -> Result<Piece> {
        if ["?=", "?!", "?<=", "?<!"].iter().any(|look| self.rest.starts_with(look)) {
            return Err(Error::unsupported("lookahead or lookbehind in a regular expression"));
        }
        self.preferences.push(None);
        Ok(Piece::Constraint(if self.eat("?:") { "(?:" } else { "(" }))
    }

    fn quantifier(&mut self, first: char, operand: Operand) -> Result<Operand> {
        if operand == Operand::None {
            return Err(invalid("quantifier operand invalid"));
        }
        self.out.push(first);
        let mut is_exact = false;
        if first == '{' {
            let (counts, rest) =
                self.rest.split_once('}').ok_or_else(|| invalid("braces {} not balanced"))?;
            if !counts.split(',').all(|count| count.is_empty() || count.parse::<u8>().is_ok()) {
                return Err(invalid("invalid repetition count(s)"));
            }
            self.out.extend([counts, "}"]);
            (self.rest, is_exact) = (rest, !counts.contains(','));
        }
        let is_lazy = self.eat("?");
        self.out.extend(is_lazy.then_some('?'));
        self.has_choices |= is_lazy || operand != Operand::Letter;
        if let (false, Some(preference)) = (is_exact, self.preferences.last_mut()) {
            // A quantifier overrides the preference of its operand.
            preference.take_if(|_| operand == Operand::Group { decided: true });
            preference.get_or_insert(if is_lazy {
                Preference::Shortest
            } else {
                Preference::Longest
            });
        }
        Ok(Operand::None)
    }

    fn escape(&mut self) -> Result<Piece> {
        let bad_escape = || invalid("invalid escape \\ sequence");
        let letter = self.take().ok_or_else(bad_escape)?;
        Ok(match letter {
            'd' => Piece::Class("[0-9]"),
            'D' => Piece::Class("[^0-9]"),
            's' => Piece::Class(r"\s"),
            'S' => Piece::Class(r"\S"),
            'w' => Piece::Class(r"\w"),
            'W' => Piece::Class(r"\W"),
            'A' => Piece::Constraint(r"\A"),
            'Z' => Piece::Constraint(r"\z"),
            'm' => Piece::Constraint(r"\b{start}"),
            'M' => Piece::Constraint(r"\b{end}"),
            'y' => Piece::Constraint(r"\b"),
            'Y' => Piece::Constraint(r"\B"),
            'u' | 'U' | 'x' => {
                let digits = self.rest.bytes().take_while(u8::is_ascii_hexdigit).count();
                let wanted = match letter {
                    'u' => 4,
                    'U' => 8,
                    _ => digits,
                };
                let code;
                (code, self.rest) = self.rest.split_at(wanted.min(digits));
                let code = u32::from_str_radix(code, 16).ok().filter(|_| digits >= wanted);
                Piece::Letter(code.and_then(char::from_u32).ok_or_else(bad_escape)?)
            }
            '0'..='9' => {
                return Err(Error::unsupported(
                    "a back reference or octal escape in a regular expression",
                ));
            }
            _ if let Some(at) = "abBefnrtv".find(letter) => {
                Piece::Letter(b"\x07\x08\\\x1b\x0c\n\r\t\x0b"[at].into())
            }
            _ if letter.is_ascii_alphabetic() => return Err(bad_escape()),
            _ => Piece::Letter(letter),
        })
    }

    fn bracket(&mut self) -> Result<()> {
        let opening = match self.eat("^") {
            true if self.flags.stops_at_lines => r"[^\n",
            true => "[^",
            false => "[",
        };
        self.out.push_str(opening);
        loop {
            let first = self.bracket_item()?;
            self.push(&first);
            if !self.rest.starts_with("-]") && self.eat("-") {
                let last = self.bracket_item()?;
                if !matches!((first, &last), (Piece::Letter(low), &Piece::Letter(high)) if low <= high)
                {
                    return Err(invalid("invalid character range"));
                }
                self.out.push('-');
                self.push(&last);
            }
            if self.eat("]") {
                self.out.push(']');
                return Ok(());
            }
        }
    }

    fn bracket_item(&mut self) -> Result<Piece> {
        let unclosed = || invalid("brackets [] not balanced");
        match self.take().ok_or_else(unclosed)? {
            '[' if self.eat(":") => {
                let name;
                (name, self.rest) = self.rest.split_once(":]").ok_or_else(unclosed)?;
                let class = CLASSES.iter().find(|(known, _)| *known == name);
                Ok(Piece::Class(class.ok_or_else(|| invalid("invalid character class"))?.1))
            }
            '[' if self.rest.starts_with(['.', '=']) => {
                Err(Error::unsupported("a collating element in a regular expression"))
            }
            '\\' => match self.escape()? {
                Piece::Constraint(_) => Err(invalid("invalid escape \\ sequence")),
                piece => Ok(piece),
            },
            letter => Ok(Piece::Letter(letter)),
        }
    }
}
