//! `SELECT cancel_query(id) [FROM ...]`. No kernel can reach the coordinator, so the query only
//! computes the ids, and the call must be its one output.

use sqlparser::ast::{self, CastKind, Ident, SelectItem, SetExpr};

use crate::syntax::plain_call;

const NAME: &str = "cancel_query";

/// Puts the argument in the place of the call, and says whether there was one.
pub(super) fn take_call(query: &mut ast::Query) -> bool {
    let SetExpr::Select(select) = &mut *query.body else { return false };
    let [item] = &mut select.projection[..] else { return false };
    let (call, alias) = match &*item {
        SelectItem::UnnamedExpr(call) => (call, None),
        SelectItem::ExprWithAlias { expr, alias } => (expr, Some(alias)),
        _ => return false,
    };
    let ast::Expr::Function(call) = call else { return false };
    let Some(&[id]) = plain_call(call, NAME).as_deref() else { return false };
    let expr = ast::Expr::Cast {
        kind: CastKind::Cast,
        expr: Box::new(id.clone()),
        data_type: ast::DataType::BigInt(None),
        format: None,
    };
    let alias = alias.cloned().unwrap_or_else(|| Ident::new(NAME));
    *item = SelectItem::ExprWithAlias { expr, alias };
    true
}
