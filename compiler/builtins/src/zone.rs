//! Time zones. Their rules are compiled in, so that all nodes agree on them.

use std::sync::Arc;

use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use shardlift_plan::{Error, Result, SqlState};

use crate::datetime::{DAY, DAYS_PER_ERA, HOUR, MINUTE, SECOND, Timestamp, TimestampTz};

/// Abbreviations, by minutes east of UTC. They have one offset all year, and come before a zone
/// of the same name.
const ABBREVIATIONS: &[(i64, &str)] = &[
    (-600, "hst"),
    (-540, "akst"),
    (-480, "pst akdt"),
    (-420, "mst pdt"),
    (-360, "cst mdt"),
    (-300, "est cdt"),
    (-240, "ast edt"),
    (-180, "adt brt"),
    (0, "z zulu ut utc gmt wet"),
    (60, "cet met bst"),
    (120, "cest mest eet sast"),
    (180, "eest"),
    (480, "hkt awst"),
    (540, "jst kst"),
    (600, "aest"),
    (660, "aedt"),
    (720, "nzst"),
    (780, "nzdt"),
];

pub enum Zone {
    /// Microseconds east of UTC.
    Fixed(i64),
    Ruled(TimeZone),
}

impl Zone {
    /// An abbreviation, a name from the IANA database, or a POSIX offset such as `UTC+3`, which
    /// counts westwards. After a colon it is not an abbreviation.
    pub fn named(name: &str) -> Result<Self> {
        let is_among = |names: &str| names.split(' ').any(|it| it.eq_ignore_ascii_case(name));
        if let Some((minutes, _)) = ABBREVIATIONS.iter().find(|(_, names)| is_among(names)) {
            return Ok(Self::Fixed(minutes * MINUTE));
        }
        if let Some(zone) = from_database(name.trim_start_matches(':')) {
            return Ok(Self::Ruled(zone));
        }
        let offset = name.trim_start_matches(|letter: char| letter.is_ascii_alphabetic());
        let west = parse_offset(offset).filter(|west| west.abs() <= DAY);
        west.map(|west| Self::Fixed(-west)).ok_or_else(|| {
            let message = format!("time zone \"{name:.100}\" not recognized");
            Error::new(SqlState::INVALID_PARAMETER, message)
        })
    }

    /// What the zone's clocks show at an instant.
    pub fn local(&self, instant: TimestampTz) -> Result<Timestamp> {
        let east = match self {
            Self::Fixed(east) => *east,
            Self::Ruled(zone) => micros(zone.to_offset(within_rules(instant.0))),
        };
        Timestamp::new(0, i128::from(instant.0.0) + i128::from(east))
    }

    /// What the zone is called at an instant.
    pub fn abbreviation(&self, instant: TimestampTz) -> String {
        match self {
            Self::Fixed(east) => offset_text(*east),
            Self::Ruled(zone) => zone.to_offset_info(within_rules(instant.0)).abbreviation().into(),
        }
    }

    /// When the zone's clocks show a time. One that they skip or repeat is taken at the later of
    /// its two meanings.
    pub fn instant(&self, local: Timestamp) -> Result<TimestampTz> {
        let east = match self {
            Self::Fixed(east) => *east,
            Self::Ruled(zone) => {
                let civil = Offset::UTC.to_datetime(within_rules(local));
                match zone.to_ambiguous_timestamp(civil).offset() {
                    AmbiguousOffset::Unambiguous { offset }
                    | AmbiguousOffset::Gap { before: offset, .. }
                    | AmbiguousOffset::Fold { after: offset, .. } => micros(offset),
                }
            }
        };
        Timestamp::new(0, i128::from(local.0) - i128::from(east)).map(TimestampTz)
    }
}

fn from_database(name: &str) -> Option<TimeZone> {
    TimeZone::get(name).ok().filter(|zone| !zone.is_unknown())
}

/// What `SET TIME ZONE` makes of a text: its spelling for SHOW, and a name for [`Zone::named`]
/// unless it is UTC. A bare number counts hours eastwards, and a POSIX offset westwards.
pub fn session_zone(text: &str) -> Option<(String, Option<Arc<str>>)> {
    if let Some(zone) = from_database(text) {
        let name = zone.iana_name()?;
        let is_utc = matches!(name.trim_start_matches("Etc/"), "UTC" | "GMT");
        return Some((name.into(), (!is_utc).then(|| format!(":{name}").into())));
    }
    let (shown, east) = match text.parse::<f64>() {
        Ok(hours) => {
            let east = (hours.abs() < 16.0).then_some((hours * 3600.0) as i64 * SECOND)?;
            (format!("<{}>{}", offset_text(east), offset_text(-east)), east)
        }
        Err(_) => {
            let label = text.strip_prefix('<').and_then(|rest| rest.split_once('>'));
            let is_letter = |letter: char| letter.is_ascii_alphabetic();
            let west = parse_offset(label.map_or(text.trim_start_matches(is_letter), |it| it.1));
            (text.to_ascii_uppercase(), -west.filter(|west| west.abs() < 16 * HOUR)?)
        }
    };
    Some((shown, (east != 0).then(|| offset_text(-east).into())))
}

/// `+hh[:mm[:ss]]`
pub(crate) fn offset_text(east: i64) -> String {
    let (sign, seconds) = (if east < 0 { '-' } else { '+' }, east.abs() / SECOND);
    let whole = format!("{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    whole.trim_end_matches(":00").to_owned()
}

fn micros(offset: Offset) -> i64 {
    i64::from(offset.seconds()) * SECOND
}

/// A second with the same offsets as `at`, in the years that the library knows. The last rules
/// of a zone repeat with the calendar.
fn within_rules(at: Timestamp) -> jiff::Timestamp {
    const ERA: i64 = DAYS_PER_ERA * 86_400;
    let second = at.0.div_euclid(SECOND);
    let second = if second > ERA { ERA + second % ERA } else { second };
    jiff::Timestamp::from_second(second).unwrap_or(jiff::Timestamp::MIN)
}

/// `+hh`, `+hhmm` or `+hh:mm[:ss]` in microseconds. The sign may be left out.
pub(crate) fn parse_offset(text: &str) -> Option<i64> {
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text);
    if !digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b':') {
        return None;
    }
    let mut parts = digits.split(':').map(|part| part.parse::<u16>().ok().map(i64::from));
    let first = parts.next()??;
    let (hours, minutes) = match parts.next() {
        Some(minutes) => (first, minutes?),
        None if digits.len() > 2 => (first / 100, first % 100),
        None => (first, 0),
    };
    let seconds = parts.next().unwrap_or(Some(0))?;
    let offset = hours * HOUR + minutes * MINUTE + seconds * SECOND;
    let is_valid = minutes < 60 && seconds < 60 && parts.next().is_none();
    is_valid.then_some(if text.starts_with('-') { -offset } else { offset })
}
