//! The parts of a template for dates and times.

use shardlift_plan::{Error, Result};

use super::{Token, tokenize};
use crate::text_form::MONTHS;

/// A field that is written in digits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Number {
    Year,
    IsoYear,
    Century,
    Quarter,
    Month,
    WeekOfYear,
    IsoWeek,
    WeekOfMonth,
    Julian,
    DayOfYear,
    IsoDayOfYear,
    Day,
    Weekday,
    IsoWeekday,
    Hour24,
    Hour12,
    Minute,
    Second,
    SecondOfDay,
    /// Of a second.
    Fraction,
    ZoneHours,
    ZoneMinutes,
}

/// A field that is one of some words.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Choice {
    Month,
    Weekday,
    Meridiem,
    Era,
}

#[derive(Clone, Copy)]
pub(super) struct Words {
    pub choice: Choice,
    /// In lower case.
    pub all: &'static [&'static str],
    /// Words are cut, or padded, to so many letters.
    pub width: usize,
}

#[derive(Clone, Copy)]
pub(super) enum Field {
    /// With its usual number of digits.
    Number(Number, usize),
    Words(Words),
    ZoneName,
    ZoneOffset,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Case {
    Upper,
    Capitalized,
    Lower,
}

#[derive(Clone, Copy)]
pub(super) enum Part {
    Field {
        field: Field,
        case: Case,
        /// Whether there is no `FM` before it.
        padded: bool,
        /// The case of a `TH` after it.
        ordinal: Option<Case>,
    },
    /// A blank or a mark of punctuation.
    Separator(char),
    Letter(char),
}

#[derive(Clone, Copy)]
enum Keyword {
    Field(Field),
    FillMode,
    Ordinal,
    Exact,
}

const WEEKDAYS: [&str; 7] =
    ["sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"];
const ROMAN_MONTHS: [&str; 12] =
    ["i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x", "xi", "xii"];

const fn number(number: Number, digits: usize) -> Keyword {
    Keyword::Field(Field::Number(number, digits))
}

const fn words(choice: Choice, all: &'static [&'static str], width: usize) -> Keyword {
    Keyword::Field(Field::Words(Words { choice, all, width }))
}

/// A keyword comes before those that it starts with.
const KEYWORDS: &[(&str, Keyword)] = &[
    ("FM", Keyword::FillMode),
    ("TM", Keyword::FillMode),
    ("TH", Keyword::Ordinal),
    ("FX", Keyword::Exact),
    ("A.D.", words(Choice::Era, &["a.d.", "b.c."], 4)),
    ("B.C.", words(Choice::Era, &["a.d.", "b.c."], 4)),
    ("AD", words(Choice::Era, &["ad", "bc"], 2)),
    ("BC", words(Choice::Era, &["ad", "bc"], 2)),
    ("A.M.", words(Choice::Meridiem, &["a.m.", "p.m."], 4)),
    ("P.M.", words(Choice::Meridiem, &["a.m.", "p.m."], 4)),
    ("AM", words(Choice::Meridiem, &["am", "pm"], 2)),
    ("PM", words(Choice::Meridiem, &["am", "pm"], 2)),
    ("MONTH", words(Choice::Month, &MONTHS, 9)),
    ("MON", words(Choice::Month, &MONTHS, 3)),
    ("RM", words(Choice::Month, &ROMAN_MONTHS, 4)),
    ("DAY", words(Choice::Weekday, &WEEKDAYS, 9)),
    ("DY", words(Choice::Weekday, &WEEKDAYS, 3)),
    ("CC", number(Number::Century, 2)),
    ("DDD", number(Number::DayOfYear, 3)),
    ("DD", number(Number::Day, 2)),
    ("D", number(Number::Weekday, 1)),
    ("FF1", number(Number::Fraction, 1)),
    ("FF2", number(Number::Fraction, 2)),
    ("FF3", number(Number::Fraction, 3)),
    ("FF4", number(Number::Fraction, 4)),
    ("FF5", number(Number::Fraction, 5)),
    ("FF6", number(Number::Fraction, 6)),
    ("HH24", number(Number::Hour24, 2)),
    ("HH12", number(Number::Hour12, 2)),
    ("HH", number(Number::Hour12, 2)),
    ("IDDD", number(Number::IsoDayOfYear, 3)),
    ("ID", number(Number::IsoWeekday, 1)),
    ("IW", number(Number::IsoWeek, 2)),
    ("IYYY", number(Number::IsoYear, 4)),
    ("IYY", number(Number::IsoYear, 3)),
    ("IY", number(Number::IsoYear, 2)),
    ("I", number(Number::IsoYear, 1)),
    ("J", number(Number::Julian, 1)),
    ("MI", number(Number::Minute, 2)),
    ("MM", number(Number::Month, 2)),
    ("MS", number(Number::Fraction, 3)),
    ("OF", Keyword::Field(Field::ZoneOffset)),
    ("Q", number(Number::Quarter, 1)),
    ("SSSSS", number(Number::SecondOfDay, 1)),
    ("SSSS", number(Number::SecondOfDay, 1)),
    ("SS", number(Number::Second, 2)),
    ("TZH", number(Number::ZoneHours, 2)),
    ("TZM", number(Number::ZoneMinutes, 2)),
    ("TZ", Keyword::Field(Field::ZoneName)),
    ("US", number(Number::Fraction, 6)),
    ("WW", number(Number::WeekOfYear, 2)),
    ("W", number(Number::WeekOfMonth, 1)),
    ("YYYY", number(Number::Year, 4)),
    ("YYY", number(Number::Year, 3)),
    ("YY", number(Number::Year, 2)),
    ("Y", number(Number::Year, 1)),
];

pub struct TimeTemplate {
    pub(super) parts: Vec<Part>,
    /// Whether it has an `FX`, which makes reading count blanks.
    pub(super) exact: bool,
}

impl TimeTemplate {
    pub fn new(text: &str) -> Result<Self> {
        if text.contains("Y,YYY") || text.contains("y,yyy") {
            return Err(Error::unsupported("Y,YYY in a template"));
        }
        let is_name =
            |keyword| matches!(keyword, Keyword::Field(Field::Words(Words { width: 3 | 9, .. })));
        let (mut parts, mut padded, mut exact) = (Vec::new(), true, false);
        for token in tokenize(text, KEYWORDS, is_name)? {
            let is_padded = std::mem::replace(&mut padded, true);
            match token {
                Token::Keyword(Keyword::FillMode, _) => padded = false,
                Token::Keyword(Keyword::Exact, _) => exact = true,
                Token::Keyword(Keyword::Ordinal, spelling) => match parts.last_mut() {
                    Some(Part::Field { ordinal, .. }) => *ordinal = Some(case_of(spelling)),
                    _ => parts.extend(spelling.chars().map(Part::Letter)),
                },
                Token::Keyword(Keyword::Field(field), spelling) => {
                    let case = case_of(spelling);
                    parts.push(Part::Field { field, case, padded: is_padded, ordinal: None });
                }
                Token::Letter { letter, in_quotes: false } if is_separator(letter) => {
                    parts.push(Part::Separator(letter));
                }
                Token::Letter { letter, .. } => parts.push(Part::Letter(letter)),
            }
        }
        Ok(Self { parts, exact })
    }
}

pub(super) fn is_separator(letter: char) -> bool {
    letter.is_ascii_punctuation() || letter.is_ascii_whitespace()
}

fn case_of(spelling: &str) -> Case {
    match spelling.bytes().position(|byte| byte.is_ascii_lowercase()) {
        None => Case::Upper,
        Some(0) => Case::Lower,
        Some(_) => Case::Capitalized,
    }
}
