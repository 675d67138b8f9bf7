//! The shell on a terminal: reads input through a line editor, and hands it to the session.

mod complete;
mod highlight;
mod history;
mod keywords;

use std::cell::RefCell;
use std::io;

use rustyline::error::ReadlineError;
use rustyline::hint::Hinter;
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Behavior, CompletionType, Config, Editor, Helper};
use shardlift::TransactionStatus;

use self::history::History;
use crate::messages;
use crate::script::{Script, is_complete};
use crate::session::{Session, Stop};

const HISTORY_ENTRIES: usize = 10_000;

/// What the editor asks about the text that is being typed.
struct Assistant<'a>(RefCell<&'a mut Session>);

type LineEditor<'a> = Editor<Assistant<'a>, FileHistory>;

impl Helper for Assistant<'_> {}

impl Hinter for Assistant<'_> {
    type Hint = String;
}

impl Validator for Assistant<'_> {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        Ok(match is_complete(&spelled_out(context.input())) {
            true => ValidationResult::Valid(None),
            false => ValidationResult::Incomplete,
        })
    }
}

/// Lets a newcomer's words stand for commands, and ends the last line.
fn spelled_out(input: &str) -> String {
    let command = match input.trim().trim_end_matches(';').to_lowercase().as_str() {
        "help" | "\\h" | "\\help" => "\\?",
        "quit" | "exit" => "\\q",
        _ => input,
    };
    format!("{command}\n")
}

pub fn run(session: &mut Session) -> Result<(), Stop> {
    let unusable = |error| Stop::Output(io::Error::other(error));
    let config = Config::builder()
        .behavior(Behavior::PreferTerm)
        .completion_type(CompletionType::List)
        .completion_show_all_if_ambiguous(true)
        .max_history_size(HISTORY_ENTRIES);
    let mut editor =
        LineEditor::with_config(config.map_err(unusable)?.build()).map_err(unusable)?;
    editor.set_helper(Some(Assistant(RefCell::new(session))));
    let mut history = History::load(&mut editor);
    loop {
        let prompt = match session_of(&mut editor).backend.transaction_status() {
            TransactionStatus::Idle => "shardlift> ",
            TransactionStatus::InBlock => "shardlift*> ",
            TransactionStatus::Failed => "shardlift!> ",
        };
        let input = match editor.readline(prompt) {
            Ok(input) => input,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(ReadlineError::Io(error)) if error.kind() == io::ErrorKind::InvalidData => {
                messages::line("That was not UTF-8, and is discarded.");
                continue;
            }
            Err(error) => return Err(unusable(error)),
        };
        history.add(&mut editor, input.trim());
        let session = session_of(&mut editor);
        let outcome = session.run(vec![Script::text(spelled_out(&input))]);
        // A person has seen the errors, so they do not decide the exit status.
        session.has_failed = false;
        session.monitor.forget_interrupt();
        if !matches!(outcome, Ok(()) | Err(Stop::Interrupted | Stop::StatementFailed)) {
            return outcome;
        }
    }
}

fn session_of<'a>(editor: &'a mut LineEditor) -> &'a mut Session {
    editor.helper_mut().expect("the editor has its assistant").0.get_mut()
}
