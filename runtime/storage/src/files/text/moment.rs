//! Dates and times as people and programs write them. Unlike a cast, this takes nothing that might
//! be something else, and drops neither a zone nor a digit.

use shardlift_builtins::datetime::{Civil, DAY, HOUR, MINUTE, SECOND};
use shardlift_builtins::text_form::MONTHS;

use crate::files::options::DateOrder;

/// Two digits below this are a year from 2000 on, as in PostgreSQL.
const CENTURY_PIVOT: i32 = 70;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Moment {
    pub days: i32,
    /// Since the day's start, in UTC if there is a zone.
    pub time: Option<i64>,
    pub has_zone: bool,
    pub has_short_year: bool,
    /// Whether only the order of its parts tells what they are.
    pub needs_order: bool,
}

impl Moment {
    #[inline(always)]
    pub fn read(text: &str, order: DateOrder) -> Option<Self> {
        let mut rest = text.as_bytes();
        let mut moment = iso_date(&mut rest).or_else(|| any_date(&mut rest, order))?;
        if !rest.is_empty() {
            take_while(&mut rest, |byte| b" T,".contains(byte));
            let time = clock(&mut rest)?;
            let east = zone(rest.trim_ascii_start())?;
            (moment.time, moment.has_zone) = (Some(time - east.unwrap_or(0)), east.is_some());
        }
        Some(moment)
    }

    pub fn micros(self) -> i64 {
        i64::from(self.days) * DAY + self.time.unwrap_or(0)
    }

    #[inline]
    fn of(year: i32, month: i32, day: i32) -> Option<Self> {
        let days = Civil::checked(year, month, day)?.days() as i32;
        Some(Self { days, time: None, has_zone: false, has_short_year: false, needs_order: false })
    }
}

/// A time of day. It must have seconds, or it might be minutes and seconds.
pub fn time_of_day(text: &str) -> Option<i64> {
    let mut rest = text.as_bytes();
    clock(&mut rest).filter(|_| rest.is_empty() && text.matches(':').count() == 2)
}

fn take_while<'a>(text: &mut &'a [u8], test: impl Fn(&u8) -> bool) -> &'a [u8] {
    let (taken, rest) = text.split_at(text.iter().take_while(|byte| test(byte)).count());
    *text = rest;
    taken
}

fn take(text: &mut &[u8], byte: u8) -> bool {
    text.strip_prefix(&[byte]).map(|rest| *text = rest).is_some()
}

/// The value of one to `most` digits.
#[inline]
fn number(digits: &[u8], most: usize) -> Option<i32> {
    let append =
        |value: i32, byte: &u8| byte.is_ascii_digit().then(|| value * 10 + i32::from(byte - b'0'));
    (1..=most).contains(&digits.len()).then(|| digits.iter().try_fold(0, append))?
}

#[inline]
fn iso_date(text: &mut &[u8]) -> Option<Moment> {
    let (date @ [_, _, _, _, b'-', _, _, b'-', _, _], rest @ ([] | [b' ' | b'T', ..])) =
        text.split_first_chunk::<10>()?
    else {
        return None;
    };
    let moment =
        Moment::of(number(&date[..4], 4)?, number(&date[5..7], 2)?, number(&date[8..], 2)?)?;
    *text = rest;
    Some(moment)
}

#[inline(never)]
fn any_date(text: &mut &[u8], order: DateOrder) -> Option<Moment> {
    fn part<'a>(text: &mut &'a [u8]) -> &'a [u8] {
        match take_while(text, u8::is_ascii_digit) {
            [] => take_while(text, u8::is_ascii_alphabetic),
            digits => digits,
        }
    }
    let is_mark = |byte: &u8| b"-/., ".contains(byte);
    let (first, mark, second) = (part(text), take_while(text, is_mark), part(text));
    let (other_mark, third) = (take_while(text, is_mark), part(text));
    let named = [first, second].map(month_named);
    let is_numeric = named == [None, None];
    if is_numeric && (mark != other_mark || !matches!(mark, b"-" | b"/" | b"." | b". ")) {
        return None;
    }
    let [year, month, day] = match (named, order) {
        _ if first.len() == 4 && named[0].is_none() => [first, second, third],
        ([Some(_), _], _) | ([_, None], DateOrder::Mdy) => [third, first, second],
        (_, DateOrder::Ymd) if third.len() == 2 && is_numeric => [first, second, third],
        ([_, None], DateOrder::Ymd) => return None,
        _ => [third, second, first],
    };
    // 1.2.10 is more likely a version.
    if year.len() != 4 && (year.len() != 2 || mark == b"." && month.len() + day.len() < 4) {
        return None;
    }
    let (has_short_year, year) = (year.len() == 2, number(year, 4)?);
    let century = if !has_short_year {
        0
    } else if year < CENTURY_PIVOT {
        2000
    } else {
        1900
    };
    let date =
        Moment::of(century + year, month_named(month).or(number(month, 2))?, number(day, 2)?)?;
    Some(Moment { has_short_year, needs_order: is_numeric && first.len() != 4, ..date })
}

fn month_named(word: &[u8]) -> Option<i32> {
    let is = |name: &str| {
        let name = name.as_bytes();
        word.eq_ignore_ascii_case(name) || word.eq_ignore_ascii_case(&name[..3])
    };
    let word_is_sept = word.eq_ignore_ascii_case(b"sept").then_some(8);
    (word.len() >= 3)
        .then(|| MONTHS.into_iter().position(is).or(word_is_sept))?
        .map(|at| at as i32 + 1)
}

/// `hours:minutes[:seconds[.fraction]] [AM | PM]`
fn clock(text: &mut &[u8]) -> Option<i64> {
    let sixty = |text: &mut &[u8]| {
        let digits = take_while(text, u8::is_ascii_digit);
        number(digits, 2).filter(|&value| value < 60 && digits.len() == 2).map(i64::from)
    };
    let mut hours =
        i64::from(number(take_while(text, u8::is_ascii_digit), 2).filter(|&it| it < 24)?);
    let mut micros = take(text, b':').then(|| sixty(text))?? * MINUTE;
    if take(text, b':') {
        micros += sixty(text)? * SECOND;
        if take(text, b'.') || take(text, b',') {
            let digits = take_while(text, u8::is_ascii_digit);
            let (kept, dropped) = digits.split_at(digits.len().min(6));
            let fraction =
                number(kept, 6).filter(|_| dropped.iter().all(|&digit| digit == b'0'))?;
            micros += i64::from(fraction) * 10_i64.pow(6 - kept.len() as u32);
        }
    }
    if let [half @ (b'a' | b'A' | b'p' | b'P'), b'm' | b'M', rest @ ..] = text.trim_ascii_start()
        && hours <= 12
    {
        hours = hours % 12 + if half.eq_ignore_ascii_case(&b'p') { 12 } else { 0 };
        *text = rest;
    }
    Some(hours * HOUR + micros)
}

/// How far east of UTC the zone is, if the text has one. `None` if it has anything else.
fn zone(text: &[u8]) -> Option<Option<i64>> {
    let (sign, hours, minutes) = match text {
        [] => return Some(None),
        b"Z" | b"UTC" | b"GMT" => return Some(Some(0)),
        [sign, hours @ .., b':', tens, ones] | [sign, hours @ .., tens, ones]
            if hours.len() == 2 =>
        {
            (sign, hours, [*tens, *ones])
        }
        [sign, hours @ ..] => (sign, hours, *b"00"),
    };
    let (hours, minutes) =
        (number(hours, 2).filter(|&it| it < 16)?, number(&minutes, 2).filter(|&it| it < 60)?);
    let east = i64::from(hours) * HOUR + i64::from(minutes) * MINUTE;
    match sign {
        b'+' => Some(Some(east)),
        b'-' => Some(Some(-east)),
        _ => None,
    }
}
