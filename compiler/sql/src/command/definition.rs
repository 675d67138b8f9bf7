//! Columns and constraints, as CREATE TABLE and ALTER TABLE write them.

use std::sync::Arc;

use shardlift_plan::{
    ColumnDef, Constraint, Distribution, Error, RelationName, Result, Rule, SqlState, Table,
    TableDefinition, TableId,
};
use sqlparser::ast::{ColumnOption, ForeignKeyConstraint, Ident, TableConstraint};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::{duplicate_column, positions, rules};
use crate::binder::Shared;
use crate::error::{error, unsupported};
use crate::names::as_written;
use crate::query::check_width;
use crate::syntax::{DistributionClause, Syntax, offset};
use crate::typing::data_type;

/// A table's definition in the making.
pub(super) struct Builder {
    pub definition: TableDefinition,
    /// Constraints wait for the end, because they may mention later columns.
    pending: Vec<Pending>,
}

struct Pending {
    at: usize,
    name: Option<String>,
    columns: Vec<Ident>,
    rule: Rule,
}

pub(super) fn starts_constraint(syntax: &Syntax) -> bool {
    matches!(syntax.peek_word(0), Some("constraint" | "primary" | "unique" | "check" | "foreign"))
}

impl Builder {
    pub fn new(RelationName { schema, name }: RelationName, columns: Vec<ColumnDef>) -> Self {
        let table = Table { id: TableId(0), name, columns, distribution: Distribution::Random };
        Self::of(TableDefinition::plain(schema, table))
    }

    pub fn of(definition: TableDefinition) -> Self {
        Self { definition, pending: Vec::new() }
    }

    pub fn table(&mut self) -> &mut Table {
        Arc::make_mut(&mut self.definition.table)
    }

    pub fn has_column(&self, name: &Ident) -> bool {
        self.definition.table.columns.iter().any(|column| column.name == name.value)
    }

    pub fn positions(&self, names: &[Ident]) -> Result<Vec<usize>> {
        positions(names, self.definition.table.columns.iter().map(|column| &*column.name))
    }

    /// `type [option]...`
    pub fn column(&mut self, syntax: &mut Syntax, shared: &mut Shared, name: Ident) -> Result<()> {
        let at = offset(name.span);
        if self.has_column(&name) {
            return Err(duplicate_column(&name.value).at(at));
        }
        let ty = data_type(&syntax.parse(Parser::parse_data_type)?).map_err(|it| it.at(at))?;
        let (position, mut is_null) = (self.definition.defaults.len(), false);
        check_width(position + 1)?;
        self.table().columns.push(ColumnDef { name: name.value.clone(), ty, not_null: false });
        self.definition.defaults.push(None);
        while let Some(word) = syntax.peek_word(0) {
            if word == "default" && self.definition.defaults[position].is_none() {
                self.default(syntax, shared, position)?;
            } else if syntax.eat("not null") {
                self.table().columns[position].not_null = true;
            } else if syntax.eat("null") {
                is_null = true;
            } else {
                self.constraint(syntax, Some(&name))?;
            }
        }
        if is_null && self.definition.table.columns[position].not_null {
            let message = format!("column \"{}\" is declared both NULL and NOT NULL", name.value);
            return Err(error(SqlState::SYNTAX_ERROR, at, message));
        }
        Ok(())
    }

    /// `DEFAULT expression`
    pub fn default(
        &mut self,
        syntax: &mut Syntax,
        shared: &mut Shared,
        column: usize,
    ) -> Result<()> {
        let at = syntax.at();
        // Read as a mere expression, it would take a following NOT NULL for an operator.
        let (_, text) =
            syntax.with_text(|syntax| syntax.parse(Parser::parse_optional_column_option))?;
        self.definition.defaults[column] = Some(text["default".len()..].trim().to_owned());
        rules::default(shared, &self.definition, column).map(drop).map_err(|error| error.at(at))
    }

    /// A constraint of the table, or of the column `own`.
    pub fn constraint(&mut self, syntax: &mut Syntax, own: Option<&Ident>) -> Result<()> {
        let at = syntax.at();
        let name = syntax.eat("constraint").then(|| syntax.name()).transpose()?.map(|it| it.value);
        let key =
            |syntax: &mut Syntax| own.map_or_else(|| syntax.names(), |it| Ok(vec![it.clone()]));
        let (columns, rule) = match syntax.peek_word(0).map(String::from).as_deref() {
            Some("not" | "null" | "default") if name.is_some() && own.is_some() => return Ok(()),
            Some("references") if own.is_some() => foreign_key(syntax, own)?,
            Some("foreign") if own.is_none() => foreign_key(syntax, own)?,
            _ if syntax.eat("primary key") => (key(syntax)?, Rule::PrimaryKey),
            _ if syntax.eat("unique") => (key(syntax)?, Rule::Unique),
            _ if syntax.eat("check") => (Vec::new(), self.check(syntax)?),
            _ => return Err(syntax.unexpected()),
        };
        self.pending.push(Pending { at, name, columns, rule });
        Ok(())
    }

    fn check(&self, syntax: &mut Syntax) -> Result<Rule> {
        syntax.expect_token(Token::LParen)?;
        let (_, sql) = syntax.with_text(|syntax| syntax.parse(Parser::parse_expr))?;
        syntax.expect_token(Token::RParen)?;
        let table = self.definition.table.name.clone();
        Ok(Rule::Check { sql: sql.to_owned(), table, names: Vec::new() })
    }

    /// Adds the constraints that have been read, and says whether existing rows may violate one.
    pub fn settle(&mut self, shared: &mut Shared) -> Result<bool> {
        let pending = std::mem::take(&mut self.pending);
        let is_binding = pending.iter().any(|it| !matches!(it.rule, Rule::ForeignKey { .. }));
        for pending in pending {
            let at = pending.at;
            self.add(shared, pending).map_err(|error| error.at(at))?;
        }
        Ok(is_binding)
    }

    fn add(
        &mut self,
        shared: &mut Shared,
        Pending { name, columns, mut rule, .. }: Pending,
    ) -> Result<()> {
        let (mut columns, table) = (self.positions(&columns)?, self.definition.table.clone());
        if let Rule::Check { sql, table: called, names } = &mut rule {
            let all = table.columns.iter().map(|it| (&*it.name, shared.ids.add(&*it.name, it.ty)));
            let all: Vec<_> = all.collect();
            columns = rules::check(shared, sql, called, &all)?.mentioned;
            *names = columns.iter().map(|&at| table.columns[at].name.clone()).collect();
        } else if rule == Rule::PrimaryKey {
            if self.primary_key().is_some() {
                let message =
                    format!("multiple primary keys for table \"{}\" are not allowed", table.name);
                return Err(Error::new(SqlState::INVALID_TABLE_DEFINITION, message));
            }
            columns.iter().for_each(|&at| self.table().columns[at].not_null = true);
        }
        let name = name.unwrap_or_else(|| self.invent_name(&columns, &rule));
        if self.has_constraint(&name) {
            let message = format!("constraint \"{name}\" of \"{}\" already exists", table.name);
            return Err(Error::new(SqlState::DUPLICATE_OBJECT, message));
        }
        self.definition.constraints.push(Constraint { name, columns, rule });
        Ok(())
    }

    fn has_constraint(&self, name: &str) -> bool {
        self.definition.constraints.iter().any(|constraint| constraint.name == name)
    }

    /// As PostgreSQL would.
    fn invent_name(&self, columns: &[usize], rule: &Rule) -> String {
        let (columns, suffix) = match rule {
            Rule::PrimaryKey => (&[][..], "pkey"),
            Rule::Unique => (columns, "key"),
            Rule::ForeignKey { .. } => (columns, "fkey"),
            Rule::Check { .. } => (if columns.len() == 1 { columns } else { &[] }, "check"),
        };
        let table = &self.definition.table;
        let columns = columns.iter().map(|&at| &*table.columns[at].name);
        let stem =
            Vec::from_iter([&*table.name].into_iter().chain(columns).chain([suffix])).join("_");
        let (mut name, mut number) = (stem.clone(), 0);
        while self.has_constraint(&name) {
            number += 1;
            name = format!("{stem}{number}");
        }
        name
    }

    pub fn primary_key(&self) -> Option<&[usize]> {
        let key = self.definition.constraints.iter().find(|it| it.rule == Rule::PrimaryKey);
        key.map(|key| &*key.columns)
    }

    /// Without a clause, by the primary key or else at random.
    pub fn distribute(&mut self, clause: Option<DistributionClause>) -> Result<()> {
        let distribution = match (clause, self.primary_key()) {
            (Some(DistributionClause::Hash(keys)), _) => Distribution::Hash(self.positions(&keys)?),
            (Some(DistributionClause::Replicated), _) => Distribution::Replicated,
            (None, Some(key)) => Distribution::Hash(key.to_vec()),
            (Some(DistributionClause::Random) | None, _) => Distribution::Random,
        };
        self.table().distribution = distribution;
        Ok(())
    }
}

fn foreign_key(syntax: &mut Syntax, own: Option<&Ident>) -> Result<(Vec<Ident>, Rule)> {
    let at = syntax.at();
    let key = match own {
        Some(own) => match syntax.parse(Parser::parse_optional_column_option)? {
            Some(ColumnOption::ForeignKey(key)) => {
                Some(ForeignKeyConstraint { columns: vec![own.clone()], ..key })
            }
            _ => None,
        },
        None => match syntax.parse(Parser::parse_optional_table_constraint)? {
            Some(TableConstraint::ForeignKey(key)) => Some(key),
            _ => None,
        },
    };
    let key = key.ok_or_else(|| syntax.unexpected())?;
    if key.characteristics.and_then(|it| it.enforced) != Some(false) {
        let hint = "Add NOT ENFORCED to keep it as a note, which nothing checks or relies on.";
        return Err(unsupported(at, "a foreign key that is enforced").with_hint(hint));
    } else if key.on_delete.is_some() || key.on_update.is_some() {
        return Err(unsupported(at, "ON DELETE or ON UPDATE in a foreign key"));
    }
    let columns = key.referred_columns.into_iter().map(|column| column.value).collect();
    Ok((key.columns, Rule::ForeignKey { table: as_written(&key.foreign_table), columns }))
}
