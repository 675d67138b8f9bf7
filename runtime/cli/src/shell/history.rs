//! Keeps what was typed in a file that only its owner can read, unless it may hold a secret.

use std::fs::{OpenOptions, Permissions};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{env, io};

use shardlift::without_password;

use super::LineEditor;
use crate::messages;

const PRIVATE: u32 = 0o600;

/// Without a file, the history lasts as long as the shell.
pub(super) struct History(Option<PathBuf>);

impl History {
    pub fn load(editor: &mut LineEditor) -> Self {
        let path = match env::var_os("SHARDLIFT_HISTORY") {
            Some(path) => Some(PathBuf::from(path)),
            None => env::home_dir().map(|home| home.join(".shardlift_history")),
        };
        // Such as /dev/null, whose permissions must stay as they are.
        let is_special = |path: &PathBuf| path.exists() && !path.is_file();
        let mut history = Self(path.filter(|it| !it.as_os_str().is_empty() && !is_special(it)));
        history.with_file(|path| {
            make_private(path)?;
            editor.load_history(path)
        });
        history
    }

    pub fn add(&mut self, editor: &mut LineEditor, input: &str) {
        if !may_hold_secret(input) && editor.add_history_entry(input).is_ok_and(|is_new| is_new) {
            self.with_file(|path| editor.append_history(path));
        }
    }

    /// Gives the file up at its first fault.
    fn with_file(&mut self, work: impl FnOnce(&Path) -> rustyline::Result<()>) {
        let Some(path) = self.0.take() else { return };
        match work(&path) {
            Ok(()) => self.0 = Some(path),
            Err(error) => messages::line(format_args!("No history is kept in {path:?}: {error}")),
        }
    }
}

fn make_private(path: &Path) -> io::Result<()> {
    let file = OpenOptions::new().append(true).create(true).mode(PRIVATE).open(path)?;
    file.set_permissions(Permissions::from_mode(PRIVATE))
}

/// Goes by words and not by grammar, because a misspelled statement holds the same secret. A URL
/// can have a password before an `@`, and a signature after a `?`.
fn may_hold_secret(input: &str) -> bool {
    let input = input.to_lowercase();
    let is_signed = |url: &str| url.split('\'').next().is_some_and(|url| url.contains(['@', '?']));
    ["passw", "secret", "identified"].iter().any(|part| input.contains(part))
        || without_password(&input) != input
        || input.split("://").skip(1).any(is_signed)
}
