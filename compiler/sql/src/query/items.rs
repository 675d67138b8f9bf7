//! The entries of a select list, and what `*` stands for.

use std::sync::Arc;

use shardlift_plan::{Column, Error, Expr, Result, SqlState};
use sqlparser::ast::{self, SelectItem, SelectItemQualifiedWildcardKind};

use super::check_width;
use crate::binder::Binder;
use crate::error::{error, refuse};
use crate::scope::{self, matches_in_any_case};
use crate::syntax::{
    column_name, excluding, offset, position, relation_name, simple_name, unnested,
};
use crate::typing::Operand;

/// An entry of the select list, once `*` is expanded.
pub(super) struct Item<'t> {
    pub name: Arc<str>,
    pub value: Written<'t>,
    pub any_case: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Written<'t> {
    Expr(&'t ast::Expr),
    /// One of the columns that `*` stands for.
    Column(Column),
}

impl Item<'_> {
    pub fn is_named(&self, name: &ast::Ident) -> bool {
        *self.name == name.value || self.any_case && matches_in_any_case(&self.name, name)
    }
}

impl<'t> Binder<'t, '_, '_> {
    pub(super) fn written_operand(&mut self, written: Written<'t>) -> Result<Operand> {
        match written {
            Written::Expr(expr) => self.operand(expr),
            Written::Column(column) => Ok(Expr::from(column).into()),
        }
    }

    pub(super) fn items(&mut self, list: &'t [SelectItem]) -> Result<Vec<Item<'t>>> {
        let mut items = Vec::new();
        let item = |name: &str, expr| Item {
            name: name.into(),
            value: Written::Expr(unnested(expr)),
            any_case: false,
        };
        for entry in list {
            match entry {
                SelectItem::UnnamedExpr(expr) if let Some((table, names)) = excluding(expr) => {
                    self.expand_without(table, &names, position(expr).unwrap_or(0), &mut items)?;
                }
                SelectItem::UnnamedExpr(expr) => items.push(item(&column_name(expr), expr)),
                SelectItem::ExprWithAlias { expr, alias } => {
                    items.push(item(simple_name(alias)?, expr))
                }
                SelectItem::Wildcard(options) => {
                    let at = wildcard_position(options)?;
                    if !self.expand(None, at, &mut items) {
                        let message = "SELECT * with no tables specified is not valid";
                        return Err(error(SqlState::SYNTAX_ERROR, at, message));
                    }
                }
                SelectItem::QualifiedWildcard(
                    SelectItemQualifiedWildcardKind::ObjectName(name),
                    options,
                ) => {
                    let table = relation_name(name)?;
                    if !self.expand(Some(table), wildcard_position(options)?, &mut items) {
                        return Err(scope::unknown_table(table, self.level().scope.fields.iter()));
                    }
                }
                _ => return Err(Error::unsupported("this kind of entry in a select list")),
            }
            check_width(items.len())?;
        }
        self.spend(items.len())?;
        Ok(items)
    }

    /// Appends the columns of `table.* EXCLUDE (names)`.
    fn expand_without(
        &mut self,
        table: Option<&ast::Ident>,
        names: &[&ast::Expr],
        at: usize,
        items: &mut Vec<Item<'t>>,
    ) -> Result<()> {
        let mut all = Vec::new();
        if let (false, Some(table)) = (self.expand(table, at, &mut all), table) {
            return Err(scope::unknown_table(table, self.level().scope.fields.iter()));
        }
        for name in names {
            let before = all.len();
            let name = match name {
                ast::Expr::Identifier(name) => {
                    all.retain(|item| !item.is_named(name));
                    name
                }
                ast::Expr::CompoundIdentifier(parts) if let [table, name] = &parts[..] => {
                    let column = Written::Column(self.resolve(Some(table), name)?);
                    all.retain(|item| item.value != column);
                    name
                }
                _ => {
                    return Err(error(
                        SqlState::SYNTAX_ERROR,
                        at,
                        "EXCLUDE takes names of columns",
                    ));
                }
            };
            if all.len() == before {
                return Err(scope::unknown_column(name, all.iter().map(|item| &*item.name)));
            }
        }
        items.extend(all);
        Ok(())
    }

    /// Appends the columns of `*` or `table.*`, and tells whether there is such a table.
    pub(super) fn expand(
        &mut self,
        table: Option<&ast::Ident>,
        at: usize,
        items: &mut Vec<Item<'t>>,
    ) -> bool {
        self.shared.names.note_unnamed_columns();
        let mut levels = self.levels.iter_mut().rev();
        let Some(level) =
            levels.find(|level| table.is_none_or(|table| level.scope.has_table(table)))
        else {
            return false;
        };
        for field in level.scope.visible().iter().filter(|field| field.is_of(table)) {
            level.mentions.push((field.column.id, at));
            let value = Written::Column(field.column);
            items.push(Item { name: field.name.clone(), value, any_case: field.any_case });
        }
        !level.scope.fields.is_empty()
    }
}

fn wildcard_position(options: &ast::WildcardAdditionalOptions) -> Result<usize> {
    // Tokens take no part in a comparison of syntax trees.
    let (at, is_plain) = (offset(options.wildcard_token.0.span), *options == Default::default());
    refuse(at, [(!is_plain, "a clause after *")])?;
    Ok(at)
}
