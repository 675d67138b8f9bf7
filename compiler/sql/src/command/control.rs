//! BEGIN, COMMIT, ROLLBACK and savepoints.

use shardlift_plan::Result;
use sqlparser::tokenizer::Token;

use crate::Control;
use crate::error::unsupported;
use crate::syntax::Syntax;

/// Snapshot isolation gives all that these promise.
const LEVELS: [&str; 3] = ["repeatable read", "read committed", "read uncommitted"];

/// Reads nothing if the statement is of another kind.
pub(super) fn control(syntax: &mut Syntax) -> Result<Option<Control>> {
    let mut verb = |words: [&str; 2]| {
        let found = words.into_iter().any(|word| syntax.eat(word));
        _ = found && (syntax.eat("work") || syntax.eat("transaction"));
        found
    };
    let control = if verb(["begin", "start transaction"]) {
        Control::Begin { is_read_only: modes(syntax)? }
    } else if verb(["commit", "end"]) {
        Control::Commit
    } else if verb(["rollback", "abort"]) {
        if syntax.eat("to") { Control::RollbackTo(savepoint(syntax)?) } else { Control::Rollback }
    } else if syntax.eat("savepoint") {
        Control::Savepoint(syntax.name()?.value)
    } else if syntax.eat("release") {
        Control::Release(savepoint(syntax)?)
    } else if syntax.eat("set transaction") {
        Control::SetAccess { is_read_only: modes(syntax)? }
    } else if syntax.eat("discard all") {
        Control::Discard
    } else {
        return Ok(None);
    };
    syntax.finish().map(|()| Some(control))
}

/// Reads the modes of a transaction, and gives whether it is read-only, if they say.
pub(super) fn modes(syntax: &mut Syntax) -> Result<Option<bool>> {
    let mut is_read_only = None;
    loop {
        let at = syntax.at();
        if syntax.eat("isolation level serializable") {
            let hint = "Transactions have snapshot isolation, which is called REPEATABLE READ.";
            return Err(unsupported(at, "SERIALIZABLE").with_hint(hint));
        } else if syntax.eat("read only") {
            is_read_only = Some(true);
        } else if syntax.eat("read write") {
            is_read_only = Some(false);
        } else if !syntax.eat("not deferrable")
            && !LEVELS.iter().any(|level| syntax.eat(&format!("isolation level {level}")))
        {
            return Ok(is_read_only);
        }
        syntax.eat_token(Token::Comma);
    }
}

fn savepoint(syntax: &mut Syntax) -> Result<String> {
    _ = matches!(syntax.peek(1), Token::Word(_)) && syntax.eat("savepoint");
    Ok(syntax.name()?.value)
}
