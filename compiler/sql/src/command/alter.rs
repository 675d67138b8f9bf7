//! ALTER TABLE. What changes the stored rows, or must look at them, writes the table anew.

use std::slice::from_ref;
use std::sync::Arc;

use shardlift_plan::{Distribution, Error, Expr, Result, SqlState};
use sqlparser::ast::Ident;
use sqlparser::tokenizer::Token;

use super::definition::{Builder, starts_constraint};
use super::write::{scan, table_of};
use super::{finished, rules};
use crate::binder::Shared;
use crate::error::{error, unknown_name};
use crate::names::as_written;
use crate::syntax::{Syntax, offset};
use crate::{AlterTable, Statement};

struct Alteration<'s, 't, 'a> {
    syntax: &'s mut Syntax<'t>,
    shared: Shared<'a>,
    builder: Builder,
    /// For each column, where its values come from.
    sources: Vec<Source>,
    must_rewrite: bool,
    notices: Vec<String>,
}

enum Source {
    Old(usize),
    Added(Expr),
}

pub(super) fn alter(syntax: &mut Syntax, mut shared: Shared) -> Result<Statement> {
    syntax.expect("table")?;
    let distribution = syntax.take_distribution()?;
    let (if_exists, name) = (syntax.eat("if exists"), syntax.object_name()?);
    if if_exists && shared.names.try_find(&name)?.is_none() {
        let notice = format!("relation \"{}\" does not exist, skipping", as_written(&name));
        return Ok(Statement::Skipped { tag: "ALTER TABLE", notice });
    }
    let old = table_of(&mut shared, &name, "ALTER TABLE of")?;
    let (builder, notices) = (Builder::of(Arc::unwrap_or_clone(old.clone())), Vec::new());
    let sources = (0..old.table.columns.len()).map(Source::Old).collect();
    let mut this = Alteration { syntax, shared, builder, sources, must_rewrite: false, notices };
    if distribution.is_some() {
        this.syntax.eat("set");
        this.builder.distribute(distribution)?;
        this.must_rewrite = this.builder.table().distribution != old.table.distribution;
    } else {
        this.action()?;
        while this.syntax.eat_token(Token::Comma) {
            this.action()?;
        }
    }
    this.syntax.finish()?;

    let Alteration { mut shared, builder, sources, must_rewrite, notices, .. } = this;
    let (new, mut kept) = (builder.definition, vec![None; old.table.columns.len()]);
    let (rows, columns, _) = scan(&mut shared, &old.table)?;
    let values = sources.into_iter().enumerate().map(|(position, source)| match source {
        Source::Added(value) => value,
        Source::Old(old) => {
            kept[old] = Some(position);
            columns[old].into()
        }
    });
    let bound = rules::checked(&mut shared, &new, rows, values.collect(), None)?;
    let query = must_rewrite.then(|| finished(bound, shared));
    Ok(Statement::AlterTable(Box::new(AlterTable { old, new, kept, query, notices })))
}

impl Alteration<'_, '_, '_> {
    fn action(&mut self) -> Result<()> {
        match () {
            _ if self.syntax.eat("rename to") => {
                self.builder.table().name = self.syntax.name()?.value
            }
            _ if self.syntax.eat("set schema") => {
                self.builder.definition.schema = self.syntax.name()?.value;
            }
            _ if self.syntax.eat("rename") => self.rename_column()?,
            _ if self.syntax.eat("add") => self.add()?,
            _ if self.syntax.eat("drop constraint") => self.drop_constraint()?,
            _ if self.syntax.eat("drop") => self.drop_column()?,
            _ if self.syntax.eat("alter") => self.alter_column()?,
            _ => return Err(self.syntax.unexpected()),
        }
        Ok(())
    }

    /// `[COLUMN] name`
    fn column(&mut self) -> Result<usize> {
        if self.syntax.peek_word(0) == Some("constraint") {
            return Err(self.syntax.unexpected());
        }
        self.syntax.eat("column");
        Ok(self.builder.positions(&[self.syntax.name()?])?[0])
    }

    fn exists(&self, name: &Ident) -> Error {
        let (column, table) = (&name.value, &self.builder.definition.table.name);
        let message = format!("column \"{column}\" of relation \"{table}\" already exists");
        error(SqlState::DUPLICATE_COLUMN, offset(name.span), message)
    }

    /// Fails with `error`, or only tells of it.
    fn skip(&mut self, may_skip: bool, error: Error) -> Result<()> {
        self.notices.push(format!("{}, skipping", error.message()));
        if may_skip { Ok(()) } else { Err(error) }
    }

    fn rename_column(&mut self) -> Result<()> {
        let position = self.column()?;
        self.syntax.expect("to")?;
        let name = self.syntax.name()?;
        if self.builder.has_column(&name) {
            return Err(self.exists(&name));
        }
        self.builder.table().columns[position].name = name.value;
        Ok(())
    }

    fn add(&mut self) -> Result<()> {
        if starts_constraint(self.syntax) {
            self.builder.constraint(self.syntax, None)?;
        } else {
            self.syntax.eat("column");
            let (may_skip, name) = (self.syntax.eat("if not exists"), self.syntax.name()?);
            if self.builder.has_column(&name) {
                self.skip(may_skip, self.exists(&name))?;
                let mut unused = Builder::new(self.builder.definition.name(), Vec::new());
                return unused.column(self.syntax, &mut self.shared, name);
            }
            self.builder.column(self.syntax, &mut self.shared, name)?;
            let value =
                rules::default(&mut self.shared, &self.builder.definition, self.sources.len());
            self.sources.push(Source::Added(value?));
            self.must_rewrite = true;
        }
        self.must_rewrite |= self.builder.settle(&mut self.shared)?;
        Ok(())
    }

    fn drop_constraint(&mut self) -> Result<()> {
        let (may_skip, name) = (self.syntax.eat("if exists"), self.syntax.name()?);
        let constraints = &mut self.builder.definition.constraints;
        let Some(position) = constraints.iter().position(|it| it.name == name.value) else {
            let known = constraints.iter().map(|constraint| &*constraint.name);
            let unknown =
                unknown_name(SqlState::UNDEFINED_OBJECT, "constraint", &name.value, known);
            return self.skip(may_skip, unknown.at(offset(name.span)));
        };
        constraints.remove(position);
        Ok(())
    }

    fn drop_column(&mut self) -> Result<()> {
        self.syntax.eat("column");
        let (may_skip, name) = (self.syntax.eat("if exists"), self.syntax.name()?);
        self.syntax.eat("restrict");
        let dropped = match self.builder.positions(from_ref(&name)) {
            Ok(positions) => positions[0],
            Err(unknown) => return self.skip(may_skip, unknown),
        };
        if self.sources.len() == 1 {
            return Err(Error::unsupported("a table without columns").at(offset(name.span)));
        }
        // Says whether all the columns are still there.
        let renumber = |columns: &mut Vec<usize>| {
            let is_whole = !columns.contains(&dropped);
            columns.iter_mut().for_each(|position| *position -= usize::from(*position > dropped));
            is_whole
        };
        self.builder
            .definition
            .constraints
            .retain_mut(|constraint| renumber(&mut constraint.columns));
        self.builder.definition.defaults.remove(dropped);
        let table = self.builder.table();
        table.columns.remove(dropped);
        if let Distribution::Hash(keys) = &mut table.distribution
            && !renumber(keys)
        {
            table.distribution = Distribution::Random;
            self.notices.push(format!("table \"{}\" is now distributed randomly", table.name));
        }
        self.sources.remove(dropped);
        self.must_rewrite = true;
        Ok(())
    }

    fn alter_column(&mut self) -> Result<()> {
        let (at, position) = (self.syntax.at(), self.column()?);
        if self.syntax.eat("drop default") {
            self.builder.definition.defaults[position] = None;
        } else if self.syntax.peek_word(1) == Some("default") && self.syntax.eat("set") {
            self.builder.default(self.syntax, &mut self.shared, position)?;
        } else if self.syntax.eat("set not null") {
            let not_null = &mut self.builder.table().columns[position].not_null;
            self.must_rewrite |= !std::mem::replace(not_null, true);
        } else if self.syntax.eat("drop not null") {
            if self.builder.primary_key().is_some_and(|key| key.contains(&position)) {
                let name = &self.builder.table().columns[position].name;
                let message = format!("column \"{name}\" is in a primary key");
                return Err(error(SqlState::INVALID_TABLE_DEFINITION, at, message));
            }
            self.builder.table().columns[position].not_null = false;
        } else {
            return Err(self.syntax.unexpected());
        }
        Ok(())
    }
}
