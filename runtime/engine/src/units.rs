//! Sizes and durations, in the units of PostgreSQL's settings.

use crate::{Error, Result, SqlState};

/// Names with their multiples of the first.
pub(crate) struct Units(&'static [(&'static str, u64)]);

pub(crate) const BYTES: Units =
    Units(&[("B", 1), ("kB", 1 << 10), ("MB", 1 << 20), ("GB", 1 << 30), ("TB", 1 << 40)]);

pub(crate) const MILLISECONDS: Units =
    Units(&[("ms", 1), ("s", 1000), ("min", 60_000), ("h", 3_600_000), ("d", 86_400_000)]);

impl Units {
    /// A bare number counts the first unit. What is not zero is never rounded to zero.
    pub fn parse(&self, text: &str) -> Option<u64> {
        let text = text.trim();
        let (number, unit) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
        let named = |(name, _): &&(&str, u64)| unit.is_empty() || name.eq_ignore_ascii_case(unit);
        let amount = number.trim().parse::<f64>().ok()? * self.0.iter().find(named)?.1 as f64;
        let amount = if amount < 1.0 && amount > 0.0 { 1.0 } else { amount.round() };
        (0.0..i64::MAX as f64).contains(&amount).then_some(amount as u64)
    }

    /// In the largest unit that needs no fraction.
    pub fn print(&self, amount: u64) -> String {
        match self.0.iter().rfind(|(_, unit)| amount > 0 && amount.is_multiple_of(*unit)) {
            Some((name, unit)) => format!("{}{name}", amount / unit),
            None => amount.to_string(),
        }
    }

    pub fn hint(&self) -> String {
        let names: Vec<_> = self.0.iter().map(|(name, _)| *name).collect();
        format!("Valid units are {}.", names.join(", "))
    }
}

/// Reads a size such as `512MB`, in PostgreSQL's units. It cannot be zero.
pub fn parse_size(text: &str) -> Result<u64> {
    BYTES.parse(text).filter(|&bytes| bytes > 0).ok_or_else(|| {
        Error::new(SqlState::INVALID_PARAMETER, format!("invalid size: \"{text}\""))
            .with_hint(BYTES.hint())
    })
}
