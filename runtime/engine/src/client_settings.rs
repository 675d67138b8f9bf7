//! The settings that PostgreSQL's clients send and ask for.

use std::sync::Arc;

use shardlift_builtins::zone::session_zone;
use shardlift_plan::{ClientSettings, Settings};

use crate::SqlState;
use crate::caller::Caller;
use crate::settings::{Refusal, SWITCH, Setting, choose, invalid};
use crate::users::MAX_NAME_BYTES;

/// The version whose protocol and catalog we have.
const VERSION: &str = concat!("15.0 (shardlift ", env!("CARGO_PKG_VERSION"), ")");

/// A setting that only takes the spellings of its one value.
macro_rules! fixed {
    ($name:literal, $value:literal $(, $other:literal)*) => {
        Setting {
            name: $name,
            show: |_| $value.to_owned(),
            read: |_, text| only(text, &[$value $(, $other)*]),
        }
    };
}

pub(crate) const ALL: &[Setting] = &[
    Setting {
        name: "application_name",
        show: |settings| settings.client.application_name.clone(),
        read: |settings, text| {
            let printable = |it: char| if it == ' ' || it.is_ascii_graphic() { it } else { '?' };
            own(settings).application_name =
                text.chars().take(MAX_NAME_BYTES).map(printable).collect();
            Ok(())
        },
    },
    fixed!("bytea_output", "hex"),
    // SQL_ASCII asks for bytes as they are.
    fixed!("client_encoding", "UTF8", "unicode", "sql_ascii"),
    Setting {
        name: "client_min_messages",
        show: |settings| settings.client.least_message.to_owned(),
        read: |settings, text| {
            let levels = ["debug1", "log", "notice", "warning", "error"];
            choose(text, &levels.map(|it| (it, it))).map(|it| own(settings).least_message = it)
        },
    },
    fixed!("DateStyle", "ISO, MDY", "ISO", "MDY", "ISO, US"),
    fixed!("default_table_access_method", "heap"),
    // Snapshot isolation gives all that the lower levels promise.
    fixed!(
        "default_transaction_isolation",
        "repeatable read",
        "read committed",
        "read uncommitted"
    ),
    Setting {
        name: "default_transaction_read_only",
        show: |settings| switch(settings.client.is_read_only),
        read: |settings, text| choose(text, SWITCH).map(|it| own(settings).is_read_only = it),
    },
    // Each of these asks for the shortest digits that read back exactly.
    fixed!("extra_float_digits", "1", "2", "3"),
    fixed!("IntervalStyle", "postgres"),
    fixed!("lock_timeout", "0"),
    fixed!("password_encryption", "scram-sha-256"),
    fixed!("standard_conforming_strings", "on", "true"),
    Setting {
        name: "TimeZone",
        show: |settings| settings.client.zone_name.clone(),
        read: |settings, text| {
            let hint =
                || invalid("Name a zone, such as 'Europe/Paris', or hours east of UTC.".into());
            let client = own(settings);
            (client.zone_name, client.zone) = session_zone(text).ok_or_else(hint)?;
            Ok(())
        },
    },
    fixed!("transaction_isolation", "repeatable read", "read committed", "read uncommitted"),
];

type Fact = (&'static str, fn(&Caller) -> String);

/// What SHOW tells, and SET cannot change.
pub(crate) const FACTS: &[Fact] = &[
    ("in_hot_standby", |_| switch(false)),
    ("integer_datetimes", |_| switch(true)),
    ("is_superuser", |caller| switch(caller.login.user.is_admin())),
    ("lc_collate", |_| "C".into()),
    ("max_identifier_length", |_| MAX_NAME_BYTES.to_string()),
    ("max_index_keys", |_| "32".into()),
    ("server_encoding", |_| "UTF8".into()),
    ("server_version", |_| VERSION.into()),
    ("server_version_num", |_| "150000".into()),
    ("session_authorization", |caller| caller.login.user.name.to_string()),
    ("transaction_read_only", |caller| switch(caller.is_read_only)),
];

fn own(settings: &mut Settings) -> &mut ClientSettings {
    Arc::make_mut(&mut settings.client)
}

fn switch(is_on: bool) -> String {
    if is_on { "on" } else { "off" }.to_owned()
}

/// Goes by letters and digits alone, as PostgreSQL does for the names of encodings.
fn only(text: &str, spellings: &[&str]) -> Result<(), Refusal> {
    let bare = |text: &str| text.to_ascii_lowercase().replace(|it: char| !it.is_alphanumeric(), "");
    if !text.starts_with('-') && spellings.iter().any(|spelling| bare(spelling) == bare(text)) {
        return Ok(());
    }
    let hint = format!("Only \"{}\" is supported.", spellings[0]);
    Err(Refusal { code: SqlState::NOT_SUPPORTED, hint })
}
