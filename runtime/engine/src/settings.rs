//! SET, RESET and SHOW: each setting's name and text form.

use std::sync::Arc;
use std::time::Duration;

use shardlift_plan::{AggregatePhases, ExplainMode, JoinDistribution, Schedule, Settings, Timeout};

use crate::caller::Caller;
use crate::client_settings::{self, FACTS};
use crate::units::{BYTES, MILLISECONDS};
use crate::{Error, Result, SqlState, search_path};

pub(crate) struct Setting {
    pub name: &'static str,
    pub show: fn(&Settings) -> String,
    pub read: fn(&mut Settings, &str) -> Result<(), Refusal>,
}

/// Says which values would have been taken.
pub(crate) struct Refusal {
    pub code: SqlState,
    pub hint: String,
}

/// A setting whose values are words.
macro_rules! choice {
    ($field:ident: $($word:literal => $value:expr),+) => {
        Setting {
            name: stringify!($field),
            show: |settings| word_for(settings.$field, &[$(($word, $value)),+]),
            read: |settings, text| {
                choose(text, &[$(($word, $value)),+]).map(|value| settings.$field = value)
            },
        }
    };
}

/// PostgreSQL's words for a setting that is on or off.
pub(crate) const SWITCH: &[(&str, bool)] = &[
    ("on", true),
    ("off", false),
    ("true", true),
    ("false", false),
    ("yes", true),
    ("no", false),
    ("1", true),
    ("0", false),
];

macro_rules! switch {
    ($field:ident) => {
        Setting {
            name: stringify!($field),
            show: |settings| word_for(settings.$field, SWITCH),
            read: |settings, text| choose(text, SWITCH).map(|value| settings.$field = value),
        }
    };
}

/// A setting that is `auto`, a duration, or 0 for never.
macro_rules! timeout {
    ($field:ident) => {
        Setting {
            name: stringify!($field),
            show: |settings| print_timeout(settings.$field),
            read: |settings, text| read_timeout(text).map(|value| settings.$field = value),
        }
    };
}

const ALL: &[Setting] = &[
    choice!(aggregate_phases:
        "auto" => AggregatePhases::Auto, "one" => AggregatePhases::One,
        "two" => AggregatePhases::Two, "gather" => AggregatePhases::Gather),
    switch!(assume_many_rows),
    Setting {
        name: "batch_rows",
        show: |settings| settings.batch_rows.to_string(),
        read: |settings, text| {
            let most = Settings::MAX_BATCH_ROWS;
            let rows = text.parse().ok().filter(|rows| (1..=most).contains(rows));
            settings.batch_rows = rows.ok_or_else(|| invalid(format!("Use 1 to {most}.")))?;
            Ok(())
        },
    },
    switch!(code_cache),
    Setting {
        name: "exchange_buffer",
        show: |settings| BYTES.print(settings.exchange_buffer),
        read: |settings, text| {
            let bytes = BYTES.parse(text).filter(|&bytes| bytes > 0);
            settings.exchange_buffer = bytes.ok_or_else(|| invalid(BYTES.hint()))?;
            Ok(())
        },
    },
    choice!(explain_perf_mode: "pretty" => ExplainMode::Pretty, "normal" => ExplainMode::Normal),
    Setting {
        name: "failing_reservation",
        show: |settings| settings.failing_reservation.to_string(),
        read: |settings, text| {
            settings.failing_reservation =
                text.parse().map_err(|_| invalid("Use a count, or 0 for none.".into()))?;
            Ok(())
        },
    },
    choice!(forced_spills: "0" => 0, "1" => 1, "2" => 2),
    timeout!(idle_in_transaction_session_timeout),
    choice!(join_distribution:
        "auto" => JoinDistribution::Auto, "broadcast" => JoinDistribution::Broadcast,
        "redistribute" => JoinDistribution::Redistribute),
    Setting {
        name: "join_filter_wait",
        show: |settings| MILLISECONDS.print(settings.join_filter_wait.as_millis() as u64),
        read: |settings, text| {
            let millis = MILLISECONDS.parse(text).ok_or_else(|| invalid(MILLISECONDS.hint()))?;
            settings.join_filter_wait = Duration::from_millis(millis);
            Ok(())
        },
    },
    switch!(optimizer),
    Setting {
        name: "resource_group",
        show: |settings| settings.resource_group.to_string(),
        read: |settings, text| {
            settings.resource_group = text.into();
            Ok(())
        },
    },
    choice!(schedule: "all_at_once" => Schedule::AllAtOnce, "phased" => Schedule::Phased),
    Setting {
        name: "search_path",
        show: |settings| search_path::print(&settings.search_path),
        read: |settings, text| {
            settings.search_path = search_path::parse(text);
            Ok(())
        },
    },
    timeout!(stalled_reader_timeout),
    Setting {
        name: "statement_timeout",
        show: |settings| {
            MILLISECONDS.print(settings.statement_timeout.unwrap_or_default().as_millis() as u64)
        },
        read: |settings, text| {
            let millis = MILLISECONDS.parse(text).ok_or_else(|| invalid(MILLISECONDS.hint()))?;
            settings.statement_timeout = (millis > 0).then(|| Duration::from_millis(millis));
            Ok(())
        },
    },
];

fn all() -> impl Iterator<Item = &'static Setting> {
    ALL.iter().chain(client_settings::ALL)
}

impl Setting {
    pub fn named(name: &str) -> Result<&'static Self> {
        all().find(|setting| setting.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
            if FACTS.iter().any(|(fact, _)| fact.eq_ignore_ascii_case(name)) {
                let message = format!("parameter \"{name}\" cannot be changed");
                return Error::new(SqlState::READ_ONLY_PARAMETER, message);
            }
            let message = format!("unrecognized configuration parameter \"{name}\"");
            Error::new(SqlState::UNDEFINED_OBJECT, message).with_hint("SHOW ALL lists them.")
        })
    }

    pub fn set(&self, settings: &mut Settings, value: &str) -> Result<()> {
        (self.read)(settings, value).map_err(|Refusal { code, hint }| {
            let message = format!("invalid value for parameter \"{}\": \"{value}\"", self.name);
            Error::new(code, message).with_hint(hint)
        })
    }

    /// Before a SET: keeps the session's value if the new one `is_local` to the transaction.
    pub fn shadow(&self, settings: &mut Settings, is_local: bool) {
        let value = (self.show)(settings);
        let shadowed = &mut Arc::make_mut(&mut settings.client).shadowed;
        match shadowed.iter().position(|(name, _)| *name == self.name) {
            None if is_local => shadowed.push((self.name, value)),
            Some(position) if !is_local => _ = shadowed.remove(position),
            _ => {}
        }
    }
}

/// Undoes what SET LOCAL has done.
pub(crate) fn end_local(settings: &mut Settings) -> Result<()> {
    let shadowed = std::mem::take(&mut Arc::make_mut(&mut settings.client).shadowed);
    shadowed.into_iter().try_for_each(|(name, value)| Setting::named(name)?.set(settings, &value))
}

/// A setting's own spelling of its name, and its value.
pub(crate) fn show(
    name: &str,
    settings: &Settings,
    caller: &Caller,
) -> Result<(&'static str, String)> {
    match FACTS.iter().find(|(fact, _)| fact.eq_ignore_ascii_case(name)) {
        Some((name, show)) => Ok((name, show(caller))),
        None => Setting::named(name).map(|setting| (setting.name, (setting.show)(settings))),
    }
}

pub(crate) fn show_all(settings: &Settings, caller: &Caller) -> Vec<(&'static str, String)> {
    let facts = FACTS.iter().map(|(name, show)| (*name, show(caller)));
    let mut all = Vec::from_iter(all().map(|it| (it.name, (it.show)(settings))).chain(facts));
    all.sort_by_cached_key(|(name, _)| name.to_ascii_lowercase());
    all
}

pub(crate) fn invalid(hint: String) -> Refusal {
    Refusal { code: SqlState::INVALID_PARAMETER, hint }
}

fn print_timeout(timeout: Timeout) -> String {
    match timeout {
        Timeout::Auto => "auto".to_owned(),
        Timeout::Never => "0".to_owned(),
        Timeout::After(time) => MILLISECONDS.print(time.as_millis() as u64),
    }
}

fn read_timeout(text: &str) -> Result<Timeout, Refusal> {
    match MILLISECONDS.parse(text) {
        Some(0) => Ok(Timeout::Never),
        Some(millis) => Ok(Timeout::After(Duration::from_millis(millis))),
        None if text.eq_ignore_ascii_case("auto") => Ok(Timeout::Auto),
        None => Err(invalid(format!("Use auto, 0 or a duration. {}", MILLISECONDS.hint()))),
    }
}

pub(crate) fn choose<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, Refusal> {
    let choice = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text));
    choice.map(|(_, value)| *value).ok_or_else(|| {
        let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
        invalid(format!("Available values: {}.", words.join(", ")))
    })
}

fn word_for<T: PartialEq>(value: T, choices: &[(&str, T)]) -> String {
    let choice = choices.iter().find(|(_, other)| *other == value);
    choice.map_or("", |(word, _)| word).to_owned()
}
