//! The commands that start with a backslash, and end with their line.

use std::fmt::Write;
use std::path::PathBuf;

use clap::ValueEnum;
use shardlift::{Error, Result, SqlState};

use crate::output::Format;

/// A switch without a value is toggled.
pub enum Command {
    Query(String),
    Include(PathBuf),
    Timing(Option<bool>),
    Expand(Option<bool>),
    ExpandWide,
    Pager(Option<bool>),
    Format(Format),
    Help,
    Quit,
}

pub struct Definition {
    pub name: &'static str,
    argument: &'static str,
    meaning: &'static str,
    /// `None` if the argument is wrong.
    read: fn(&str) -> Option<Command>,
}

const LIST_TABLES: &str = "SHOW TABLES";

pub const ALL: &[Definition] = &[
    Definition {
        name: "\\d",
        argument: "[NAME]",
        meaning: "describe a table, a view or a 'file'",
        read: |name| {
            let sql = if name.is_empty() { LIST_TABLES.into() } else { format!("DESCRIBE {name}") };
            shardlift::split(name).is_none().then_some(Command::Query(sql))
        },
    },
    Definition {
        name: "\\dt",
        argument: "",
        meaning: "list the tables and views",
        read: |rest| rest.is_empty().then(|| Command::Query(LIST_TABLES.into())),
    },
    Definition {
        name: "\\i",
        argument: "FILE",
        meaning: "run the statements of a file",
        read: |path| {
            let quoted = path.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
            let path = quoted.map_or(path.to_owned(), |path| path.replace("''", "'"));
            (!path.is_empty()).then(|| Command::Include(path.into()))
        },
    },
    Definition {
        name: "\\timing",
        argument: "[on|off]",
        meaning: "show what each statement took",
        read: |value| switch(value).map(Command::Timing),
    },
    Definition {
        name: "\\x",
        argument: "[on|off|auto]",
        meaning: "show each column of a row on a line of its own",
        read: |value| match value {
            "auto" => Some(Command::ExpandWide),
            _ => switch(value).map(Command::Expand),
        },
    },
    Definition {
        name: "\\pager",
        argument: "[on|off]",
        meaning: "show long results in a pager",
        read: |value| switch(value).map(Command::Pager),
    },
    Definition {
        name: "\\format",
        argument: "FORMAT",
        meaning: "print results as table, csv, json or markdown",
        read: |name| Format::from_str(name, true).ok().map(Command::Format),
    },
    Definition { name: "\\?", argument: "", meaning: "show this", read: |_| Some(Command::Help) },
    Definition { name: "\\q", argument: "", meaning: "leave", read: |_| Some(Command::Quit) },
];

fn switch(value: &str) -> Option<Option<bool>> {
    let values = [("", None), ("on", Some(true)), ("off", Some(false))];
    values.into_iter().find(|(word, _)| value.eq_ignore_ascii_case(word)).map(|(_, value)| value)
}

impl Command {
    pub fn parse(line: &str) -> Result<Self> {
        let line = line.trim_end().trim_end_matches(';');
        let (name, argument) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let Some(known) = ALL.iter().find(|known| known.name == name) else {
            let error = Error::new(SqlState::SYNTAX_ERROR, format!("there is no command {name}"));
            return Err(error.with_hint("\\? lists the commands."));
        };
        (known.read)(argument.trim()).ok_or_else(|| {
            Error::new(SqlState::SYNTAX_ERROR, format!("wrong argument for {name}"))
                .with_hint(format!("Write {}.", known.usage()))
        })
    }
}

impl Definition {
    fn usage(&self) -> String {
        format!("{} {}", self.name, self.argument).trim_end().to_owned()
    }
}

pub fn help() -> String {
    let mut text = "A statement ends with \";\", and may take several lines.\n\n".to_owned();
    ALL.iter().for_each(|it| _ = writeln!(text, "  {:18} {}", it.usage(), it.meaning));
    text + "
  Tab                complete a keyword, a table, a column or a path
  Up, Down, Ctrl-R   go through the history, or search it
  Ctrl-C             cancel the statement, or discard what is typed
  Ctrl-D             leave
"
}
