//! ALTER CLUSTER.

use shardlift_plan::{Result, SqlState};
use sqlparser::tokenizer::Token;

use crate::error::error;
use crate::syntax::Syntax;

#[derive(Clone, Debug)]
pub enum ClusterCommand {
    AddNode {
        name: String,
        address: String,
    },
    RetireNode(String),
    Rebalance,
    SetCopies(usize),
    /// With its address, if that is new.
    AttachStandby(Option<String>),
    DetachStandby,
}

pub(super) fn command(syntax: &mut Syntax) -> Result<ClusterCommand> {
    let command = if syntax.eat("add node") {
        let name = syntax.plain_text()?;
        syntax.expect("at")?;
        ClusterCommand::AddNode { name, address: syntax.plain_text()? }
    } else if syntax.eat("retire node") {
        ClusterCommand::RetireNode(syntax.plain_text()?)
    } else if syntax.eat("rebalance") {
        ClusterCommand::Rebalance
    } else if syntax.eat("set copies") {
        _ = syntax.eat("to") || syntax.eat_token(Token::Eq);
        let wrong =
            error(SqlState::INVALID_PARAMETER, syntax.at(), "copies must be a whole number");
        ClusterCommand::SetCopies(syntax.plain_text()?.parse().map_err(|_| wrong)?)
    } else if syntax.eat("attach standby") {
        ClusterCommand::AttachStandby(syntax.eat("at").then(|| syntax.plain_text()).transpose()?)
    } else {
        syntax.expect("detach standby")?;
        ClusterCommand::DetachStandby
    };
    syntax.finish().map(|()| command)
}
