//! UPDATE and DELETE, which are queries for row ids, and what they share with other writes.

use std::sync::Arc;

use shardlift_plan::{
    Column, Comparison, DataType, Expr, JoinKind, Operator, Result, Scan, Source, SqlState, Table,
    TableDefinition, Value,
};
use sqlparser::ast::{self, Ident, ObjectName};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::{finished, positions, rules};
use crate::binder::{Binder, Shared};
use crate::error::{error, unsupported};
use crate::expr::{Step, at};
use crate::rows::Rows;
use crate::scope::Field;
use crate::syntax::{Syntax, is_default, name_position, offset, relation_name};
use crate::typing::assign;
use crate::{Relation, Statement, Write, WriteKind};

/// Which rows of which table a statement changes.
struct Selection {
    name: ObjectName,
    alias: Option<Ident>,
    others: Vec<ast::TableWithJoins>,
    predicate: Option<ast::Expr>,
}

/// `what` is followed by "a view" if `name` is one.
pub(super) fn table_of(
    shared: &mut Shared,
    name: &ObjectName,
    what: &str,
) -> Result<Arc<TableDefinition>> {
    match shared.names.find(name)? {
        Relation::Table(table) => Ok(table),
        Relation::View(_) => Err(unsupported(name_position(name), format!("{what} a view"))),
    }
}

/// A table's rows, their columns and their id.
pub(super) fn scan(shared: &mut Shared, table: &Table) -> Result<(Rows, Vec<Column>, Column)> {
    let columns: Vec<_> = table.columns.iter().map(|it| shared.ids.add(&*it.name, it.ty)).collect();
    let id = shared.ids.add("row id", DataType::BigInt);
    let read = columns.iter().copied().chain([id]).zip(0..).collect();
    let scan = Scan::new(Source::Table(table.id), &table.name, read);
    Ok((Rows::new(Operator::Scan(scan), Vec::new())?, columns, id))
}

impl Selection {
    /// `table [[AS] alias]`
    fn start(syntax: &mut Syntax) -> Result<Self> {
        let name = syntax.object_name()?;
        let is_clause =
            matches!(syntax.peek_word(0), Some("set" | "using" | "where" | "returning"));
        let has_alias = syntax.eat("as") || matches!(syntax.peek(0), Token::Word(_)) && !is_clause;
        let alias = has_alias.then(|| syntax.name()).transpose()?;
        Ok(Self { name, alias, others: Vec::new(), predicate: None })
    }

    /// `[keyword relations] [WHERE predicate]`
    fn finish(&mut self, syntax: &mut Syntax, keyword: &str) -> Result<()> {
        if syntax.eat(keyword) {
            self.others = syntax.list(|syntax| syntax.parse(Parser::parse_table_and_joins))?;
        }
        self.predicate =
            syntax.eat("where").then(|| syntax.parse(Parser::parse_expr)).transpose()?;
        syntax.finish()
    }

    /// The selected rows, the table's columns and the row id. They stay in the binder's scope.
    fn bind<'t>(
        &'t self,
        binder: &mut Binder<'t, '_, '_>,
        definition: &Arc<TableDefinition>,
    ) -> Result<(Rows, Vec<Column>, Column)> {
        let (mut rows, columns, id) = scan(binder.shared, &definition.table)?;
        let called = self.alias.as_ref().map_or_else(|| relation_name(&self.name), Ok)?;
        let fields = definition.table.columns.iter().zip(&columns).map(|(own, &column)| Field {
            table: Some(called.value.as_str().into()),
            ..Field::new(own.name.as_str().into(), column)
        });
        binder.level().scope.fields.extend(fields);
        let (table, ids) = (Relation::Table(definition.clone()), columns.iter().map(|it| it.id));
        binder.shared.names.note_owner(&self.name, &table, ids.collect());
        if !self.others.is_empty() {
            let others = binder.in_clause("FROM", |this| this.from(&self.others))?;
            rows = rows.join(JoinKind::Inner, others, Vec::new())?;
        }
        if let Some(predicate) = &self.predicate {
            let predicate = binder.in_clause("WHERE", |this| this.condition(predicate, "WHERE"))?;
            rows = Step::apply_all(binder.take_steps(), rows)?.filter(predicate)?;
        }
        Ok((rows, columns, id))
    }
}

pub(super) fn delete(
    syntax: &mut Syntax,
    mut shared: Shared,
    with: Option<&ast::With>,
) -> Result<Statement> {
    syntax.expect("from")?;
    let mut selection = Selection::start(syntax)?;
    selection.finish(syntax, "using")?;
    let table = table_of(&mut shared, &selection.name, "DELETE from")?;
    let mut binder = Binder::new(&mut shared);
    binder.define_ctes(with)?;
    let bound = binder.in_level(|this| {
        let (rows, _, id) = selection.bind(this, &table)?;
        this.projected(rows, vec![("row id".into(), id.into())])
    })?;
    Ok(Statement::Write(Write { kind: WriteKind::Delete, table, query: finished(bound, shared) }))
}

pub(super) fn update(
    syntax: &mut Syntax,
    mut shared: Shared,
    with: Option<&ast::With>,
) -> Result<Statement> {
    let mut selection = Selection::start(syntax)?;
    syntax.expect("set")?;
    let (names, mut values): (Vec<_>, Vec<_>) =
        syntax.list(assignments)?.into_iter().flatten().unzip();
    selection.finish(syntax, "from")?;
    let table = table_of(&mut shared, &selection.name, "UPDATE of")?;
    let definitions = &table.table.columns;
    let targets = positions(&names, definitions.iter().map(|column| &*column.name))?;
    for (value, &position) in values.iter_mut().zip(&targets).filter(|it| is_default(it.0)) {
        *value = rules::written_default(&table, position)?;
    }

    let mut binder = Binder::new(&mut shared);
    binder.define_ctes(with)?;
    let (rows, exprs, id) = binder.in_level(|this| {
        let (mut rows, columns, id) = selection.bind(this, &table)?;
        if !selection.others.is_empty() {
            rows = first_match(rows, id, this.shared)?;
        }
        let mut exprs: Vec<Expr> = columns.into_iter().map(Expr::from).collect();
        for (value, &position) in values.iter().zip(&targets) {
            let (operand, to) =
                (this.in_clause("UPDATE", |it| it.operand(value))?, &definitions[position]);
            exprs[position] = assign(operand, &to.name, to.ty).map_err(at(value))?;
        }
        Ok((Step::apply_all(this.take_steps(), rows)?, exprs, id))
    })?;
    let bound = rules::checked(&mut shared, &table, rows, exprs, Some(id))?;
    let sets_key = table.keys().flat_map(|key| &key.columns).any(|it| targets.contains(it));
    let kind = WriteKind::Update { sets_key };
    Ok(Statement::Write(Write { kind, table, query: finished(bound, shared) }))
}

/// A row that joins several others is updated once, with any one of them.
fn first_match(rows: Rows, id: Column, shared: &mut Shared) -> Result<Rows> {
    let (rows, number) = rows.numbered(vec![id], Vec::new(), &mut shared.ids)?;
    let first = Expr::literal(Value::Int(1), number.ty);
    rows.filter(Expr::compare(Comparison::Equal, number.into(), first))
}

/// `a = x` or `(a, b) = (x, y)`
fn assignments(syntax: &mut Syntax) -> Result<Vec<(Ident, ast::Expr)>> {
    let is_row = *syntax.peek(0) == Token::LParen;
    let names = if is_row { syntax.names()? } else { vec![syntax.name()?] };
    syntax.expect_token(Token::Eq)?;
    let at = syntax.at();
    let values = match syntax.parse(Parser::parse_expr)? {
        ast::Expr::Tuple(values) if is_row => values,
        _ if names.len() > 1 => return Err(unsupported(at, "setting several columns from this")),
        value => vec![value],
    };
    if values.len() != names.len() {
        let message = "number of columns does not match number of values";
        return Err(error(SqlState::SYNTAX_ERROR, offset(names[0].span), message));
    }
    Ok(names.into_iter().zip(values).collect())
}
