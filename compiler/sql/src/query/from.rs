//! The relations of a FROM clause. Binding one appends its columns to the current scope.

use std::sync::Arc;

use shardlift_plan::{
    DataType, Error, FileRequest, JoinKind, Operator, Result, Scan, Source, SqlState, shown_path,
};
use sqlparser::ast::{self, Ident, ObjectName, TableAlias, TableFactor};

use super::with::rename;
use super::{Bound, Output, RELATION_SIZE};
use crate::binder::Binder;
use crate::error::{error, refuse};
use crate::rows::Rows;
use crate::scope::Field;
use crate::syntax::{
    function_name, name_position, offset, plain_arguments, relation_name, simple_name,
};

impl<'t> Binder<'t, '_, '_> {
    pub fn from(&mut self, items: &'t [ast::TableWithJoins]) -> Result<Rows> {
        let Some((first, rest)) = items.split_first() else {
            return Ok(Rows::one());
        };
        let first = self.joined(first)?;
        rest.iter().try_fold(first, |rows, item| {
            rows.join(JoinKind::Inner, self.joined(item)?, Vec::new())
        })
    }

    pub(super) fn factor(&mut self, factor: &'t TableFactor) -> Result<Rows> {
        match factor {
            TableFactor::Table {
                name,
                alias,
                args: Some(ast::TableFunctionArgs { args, settings: None }),
                with_ordinality,
                sample: None,
                ..
            }
            | TableFactor::Function { name, args, with_ordinality, alias, lateral: _ } => {
                if let Some(rows) =
                    self.file_function(name, args, *with_ordinality, alias.as_ref())?
                {
                    return Ok(rows);
                }
                let call = function_name(name).zip(plain_arguments(args));
                let (function, args) =
                    call.ok_or_else(|| Error::unsupported("this function call in FROM"))?;
                self.function_in_from(function, args, *with_ordinality, alias.as_ref())
                    .map_err(|it| it.at(name_position(name)))
            }
            TableFactor::UNNEST {
                alias,
                array_exprs,
                with_ordinality,
                with_offset: false,
                with_offset_alias: None,
            } => self.function_in_from(
                "unnest",
                array_exprs.iter().collect(),
                *with_ordinality,
                alias.as_ref(),
            ),
            TableFactor::Table {
                name,
                alias,
                args,
                with_hints,
                version,
                with_ordinality,
                partitions,
                json_path,
                sample,
                index_directives,
                inheritance,
            } => {
                let hinted = !with_hints.is_empty() || !index_directives.is_empty();
                let narrowed = version.is_some() || !partitions.is_empty() || json_path.is_some();
                let clauses = [
                    (args.is_some() || *with_ordinality, "this function call in FROM"),
                    (sample.is_some(), "TABLESAMPLE"),
                    (inheritance.is_some(), "table inheritance"),
                    (hinted || narrowed, "this clause after a table's name"),
                ];
                refuse(name_position(name), clauses)?;
                let bound =
                    self.named(name, alias.as_ref()).map_err(|it| it.at(name_position(name)))?;
                let mut own = relation_name(name)?.clone();
                if own.quote_style == Some('\'') {
                    own.value = shown_path(&own.value);
                }
                self.bring_into_scope(bound, Some(&own), alias.as_ref())
            }
            TableFactor::Derived { lateral, subquery, alias, sample: None } => {
                let scope = &mut self.level().scope;
                scope.first_visible = if *lateral { 0 } else { scope.fields.len() };
                let bound = self.query(subquery)?;
                self.level().scope.first_visible = 0;
                self.bring_into_scope(bound, None, alias.as_ref())
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                let start = self.level().scope.fields.len();
                let rows = self.nested(|this| this.joined(table_with_joins))?;
                let Some(alias) = alias else { return Ok(rows) };
                let fields = self.level().scope.fields.drain(start..).filter(|field| !field.merged);
                let outputs = fields
                    .map(|it| Output { any_case: it.any_case, ..Output::new(it.name, it.column) });
                let outputs = outputs.collect();
                self.bring_into_scope(Bound { rows, outputs }, None, Some(alias))
            }
            TableFactor::Derived { .. } => Err(Error::unsupported("TABLESAMPLE")),

            _ => Err(Error::unsupported("this kind of relation in FROM")),
        }
    }

    fn function_in_from(
        &mut self,
        name: &'t str,
        args: Vec<&'t ast::Expr>,
        with_ordinality: bool,
        alias: Option<&TableAlias>,
    ) -> Result<Rows> {
        if args.is_empty()
            && !with_ordinality
            && let Some(bound) = self.system_function(name)?
        {
            return self.bring_into_scope(bound, Some(&Ident::new(name)), alias);
        }
        let mut bound = self.table_function(name, args, with_ordinality)?;
        if let Some(alias) =
            alias.filter(|_| bound.outputs.len() == 1 + usize::from(with_ordinality))
        {
            bound.outputs[0].name = alias.name.value.as_str().into();
        }
        self.bring_into_scope(bound, Some(&Ident::new(name)), alias)
    }

    /// A file, a WITH query, a table or a view.
    fn named(&mut self, full_name: &ObjectName, alias: Option<&TableAlias>) -> Result<Bound> {
        let name = relation_name(full_name)?;
        if name.quote_style == Some('\'') {
            return self.files(
                &FileRequest { paths: vec![name.value.clone()], ..Default::default() },
                alias,
            );
        }
        if full_name.0.len() == 1
            && let Some(bound) = self.use_cte(name)?
        {
            return Ok(bound);
        }
        match self
            .shared
            .names
            .arrow_table(full_name)
            .filter(|_| self.shared.names.defining.is_none())
        {
            Some(table) => self.foreign(table, &name.value, alias),
            None => self.stored(full_name, alias),
        }
    }

    pub(super) fn scan<'n>(
        &mut self,
        source: Source,
        name: &str,
        columns: impl Iterator<Item = ((&'n str, DataType), usize)>,
        alias: Option<&TableAlias>,
    ) -> Result<Bound> {
        let output = |((name, ty), position): ((&str, _), usize)| {
            let name: Arc<str> = name.into();
            // An alias tells two scans of one table apart in EXPLAIN.
            let label = alias
                .map_or_else(|| name.clone(), |it| [&it.name.value, ".", &name].concat().into());
            (Output::new(name, self.new_column(label, ty)), position)
        };
        let (outputs, positions): (Vec<Output>, Vec<_>) = columns.map(output).unzip();
        let scan =
            Scan::new(source, name, outputs.iter().map(|it| it.column).zip(positions).collect());
        Ok(Bound { rows: Rows::new(Operator::Scan(scan), Vec::new())?, outputs })
    }

    pub(super) fn bring_into_scope(
        &mut self,
        Bound { rows, mut outputs }: Bound,
        own_name: Option<&Ident>,
        alias: Option<&TableAlias>,
    ) -> Result<Rows> {
        self.spend(RELATION_SIZE + outputs.len())?;
        if let Some(alias) = alias {
            simple_name(&alias.name)?;
            rename(&mut outputs, alias)?;
        }
        let (name, scope) = (alias.map(|alias| &alias.name).or(own_name), &mut self.level().scope);
        if let Some(name) = name.filter(|name| scope.has_table(name)) {
            let message = format!("table name \"{}\" specified more than once", name.value);
            return Err(error(SqlState::DUPLICATE_ALIAS, offset(name.span), message));
        }
        let table = name.map(|name| Arc::from(name.value.as_str()));
        scope.fields.extend(outputs.into_iter().map(|output| Field {
            table: table.clone(),
            any_case: output.any_case,
            ..Field::new(output.name, output.column)
        }));
        Ok(rows)
    }
}
