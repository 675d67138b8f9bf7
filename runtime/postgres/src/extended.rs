//! Extended queries: prepared statements, and the portals that run them.

use std::sync::Arc;

use parking_lot::Mutex;
use pgwire::messages::data::{NoData, ParameterDescription};
use pgwire::messages::extendedquery::{
    Bind, BindComplete, Close, CloseComplete, Describe, Execute, Parse, ParseComplete,
    PortalSuspended,
};
use pgwire::messages::response::{CommandComplete, EmptyQueryResponse};
use shardlift::{
    Argument, ClientCopy, Column, DataType, Description, Error, Response, Result, Rows, SqlState,
    TransactionStatus,
};

use crate::binary;
use crate::cells::Format;
use crate::session::{Session, located};
use crate::wire::{Outcome, text_of, violation};

/// A parameter with one of these OIDs takes its type from its place: none, `unknown`, and the
/// `void` that JDBC sends.
const UNSPECIFIED: [u32; 3] = [0, 705, 2278];

/// Each portal may hold a running query.
const MAX_PORTALS: usize = 1024;

/// Of the statements and the arguments that a session's portals hold between them.
const MAX_PORTAL_BYTES: usize = 256 << 20;

pub struct Statement {
    sql: String,
    copy: Option<ClientCopy>,
    parameters: Vec<Parameter>,
    is_query: bool,
    /// As the client was last told, or would have been.
    columns: Mutex<Option<Vec<Column>>>,
}

struct Parameter {
    oid: u32,
    ty: DataType,
    is_declared: bool,
}

pub struct Portal {
    statement: Arc<Statement>,
    /// The client's codes for the formats of the results.
    codes: Vec<i16>,
    state: State,
    bytes: usize,
}

enum State {
    Bound(Vec<Argument>),
    Open(Box<Rows>),
    Spent,
}

impl Statement {
    /// About how much memory it holds.
    fn bytes(&self) -> usize {
        let columns = self.columns.lock();
        let columns = columns.iter().flatten().map(|it| size_of::<Column>() + it.name.len());
        let texts = self.sql.len() * (1 + usize::from(self.copy.is_some()));
        texts + size_of_val(&*self.parameters) + columns.sum::<usize>()
    }
}

impl Parameter {
    fn argument(&self, bytes: Option<&[u8]>, format: Format) -> Result<Argument> {
        let text = bytes.map(|bytes| match format {
            Format::Text => text_of(bytes).map(String::from),
            Format::Binary => binary::read(bytes, self.oid),
        });
        // Any other takes its type from its place once more, with the length that is due there.
        let is_typed = self.is_declared || self.ty.is_decimal();
        Ok(Argument { text: text.transpose()?, ty: is_typed.then_some(self.ty) })
    }
}

impl Session<'_> {
    pub fn parse(&mut self, Parse { name, query: sql, type_oids, .. }: Parse) -> Outcome {
        let name = name.unwrap_or_default();
        self.statements.remove("");
        let statement = self.prepare(&sql, &type_oids).map_err(|it| located(it.into(), &sql, 0))?;
        let statement = Statement { sql, ..statement };
        if !name.is_empty() {
            self.connection.reserve_statement(&name, statement.bytes())?;
        }
        self.statements.insert(name, Arc::new(statement));
        self.wire.send(ParseComplete::new())
    }

    fn prepare(&mut self, sql: &str, oids: &[u32]) -> Result<Statement> {
        let declared = oids.iter().map(|oid| match UNSPECIFIED.contains(oid) {
            true => Ok(None),
            false => DataType::of_oid(*oid, -1).map(Some).ok_or_else(|| {
                Error::unsupported(format_args!("a parameter of the type with OID {oid}"))
            }),
        });
        let (declared, copy) =
            (declared.collect::<Result<Vec<_>>>()?, shardlift::client_copy(sql)?);
        let Description { parameters, columns, is_query, .. } =
            self.connection.describe(copy.as_ref().map_or(sql, |it| &it.query), &declared)?;
        let parameters = parameters.into_iter().enumerate().map(|(index, ty)| {
            let is_declared = declared.get(index).is_some_and(Option::is_some);
            Parameter { oid: if is_declared { oids[index] } else { ty.oid() }, ty, is_declared }
        });
        Ok(Statement {
            sql: String::new(),
            parameters: parameters.collect(),
            is_query: is_query && copy.is_none(),
            columns: columns.filter(|_| copy.is_none()).into(),
            copy,
        })
    }

    fn statement(&self, name: &str) -> Result<Arc<Statement>> {
        self.statements.get(name).cloned().ok_or_else(|| {
            let message = format!("prepared statement \"{name}\" does not exist");
            Error::new(SqlState::UNDEFINED_STATEMENT, message)
        })
    }

    pub fn bind(&mut self, message: Bind) -> Outcome {
        let statement = self.statement(&message.statement_name.unwrap_or_default())?;
        let (name, values) = (message.portal_name.unwrap_or_default(), message.parameters);
        let (given, wanted) = (values.len(), statement.parameters.len());
        if given != wanted {
            let message = format!("{given} parameters were given, but the statement has {wanted}");
            return Err(violation(message).into());
        } else if !name.is_empty() && self.portals.contains_key(&name) {
            let message = format!("portal \"{name}\" already exists");
            return Err(Error::new(SqlState::DUPLICATE_CURSOR, message).into());
        } else if self.portals.len() >= MAX_PORTALS {
            let message = format!("a session can have at most {MAX_PORTALS} portals");
            return Err(Error::new(SqlState::LIMIT_EXCEEDED, message).into());
        }
        let arguments = values.iter().flatten().map(|value| value.len());
        let bytes = name.len() + statement.bytes() + arguments.sum::<usize>();
        let others = self.portals.iter().filter(|(other, _)| **other != name);
        if bytes + others.map(|(_, portal)| portal.bytes).sum::<usize>() > MAX_PORTAL_BYTES {
            let message =
                format!("a session's portals can take at most {} MB", MAX_PORTAL_BYTES >> 20);
            return Err(Error::new(SqlState::LIMIT_EXCEEDED, message).into());
        }
        let formats = Format::list(&message.parameter_format_codes, given)?;
        let arguments = statement.parameters.iter().zip(&values).zip(formats);
        let arguments =
            arguments.map(|((it, bytes), format)| it.argument(bytes.as_deref(), format));
        let state = State::Bound(arguments.collect::<Result<_>>()?);
        let codes = message.result_column_format_codes;
        self.portals.insert(name, Portal { statement, codes, state, bytes });
        self.wire.send(BindComplete::new())
    }

    pub fn describe(&mut self, Describe { target_type, name, .. }: Describe) -> Outcome {
        let name = name.unwrap_or_default();
        match target_type {
            b'S' => {
                let statement = self.statement(&name)?;
                let oids = statement.parameters.iter().map(|parameter| parameter.oid);
                self.wire.send(ParameterDescription::new(oids.collect()))?;
                self.describe_result(statement.columns.lock().as_deref(), &[])
            }
            b'P' if let Some(columns) = self.connection.cursor_columns(&name) => {
                self.describe_result(Some(&columns), &[])
            }
            b'P' => self.with_portal(name, Self::describe_portal),
            _ => Err(violation("invalid target of a Describe message").into()),
        }
    }

    /// A query is started, because only then are the types of a file's columns final.
    fn describe_portal(&mut self, portal: &mut Portal) -> Outcome {
        if portal.statement.is_query {
            self.start(portal)?;
        }
        let mut columns = portal.statement.columns.lock();
        if let State::Open(rows) = &portal.state {
            *columns = Some(rows.columns().to_vec());
        }
        self.describe_result(columns.as_deref(), &portal.codes)
    }

    fn describe_result(&mut self, columns: Option<&[Column]>, codes: &[i16]) -> Outcome {
        match columns {
            Some(columns) => self.describe_rows(columns, &Format::list(codes, columns.len())?),
            None => self.wire.send(NoData::new()),
        }
    }

    fn with_portal(
        &mut self,
        name: String,
        work: impl FnOnce(&mut Self, &mut Portal) -> Outcome,
    ) -> Outcome {
        let mut portal = self.portals.remove(&name).ok_or_else(|| {
            Error::new(SqlState::UNDEFINED_CURSOR, format!("portal \"{name}\" does not exist"))
        })?;
        work(self, &mut portal).map_err(|fault| located(fault, &portal.statement.sql, 0))?;
        self.portals.insert(name, portal);
        Ok(())
    }

    /// Runs the statement, unless it has been. Gives its tag if that has ended it.
    fn start(&mut self, portal: &mut Portal) -> Outcome<Option<String>> {
        let State::Bound(arguments) = &mut portal.state else { return Ok(None) };
        let (arguments, Statement { sql, copy, .. }) =
            (std::mem::take(arguments), &*portal.statement);
        portal.state = State::Spent;
        if let Some(copy) = copy {
            return self.copy(sql, copy, arguments).map(Some);
        }
        match self.connection.execute_with(sql, arguments)? {
            Response::Done(done) => self.conclude(done).map(Some),
            Response::Rows(rows) => {
                self.notify(rows.notices())?;
                portal.state = State::Open(Box::new(rows));
                Ok(None)
            }
        }
    }

    pub fn execute(&mut self, Execute { name, max_rows, .. }: Execute) -> Outcome {
        let most = usize::try_from(max_rows).ok().filter(|&most| most > 0).unwrap_or(usize::MAX);
        self.with_portal(name.unwrap_or_default(), |this, portal| {
            // All up to a Sync is one transaction. A statement that is alone in it does better
            // without, because it is then repeated if it loses a race.
            let is_last = portal.statement.copy.is_none() && this.wire.upcoming() == Some(b'S');
            if !is_last && !portal.statement.is_query {
                this.connection.begin_implicit();
            }
            match this.start(portal)? {
                Some(tag) if tag.is_empty() => this.wire.send(EmptyQueryResponse::new()),
                Some(tag) => this.wire.send(CommandComplete::new(tag)),
                None => this.resume(portal, most),
            }
        })
    }

    fn resume(&mut self, portal: &mut Portal, most: usize) -> Outcome {
        let State::Open(rows) = &mut portal.state else {
            return Err(Error::new(SqlState::WRONG_STATE, "the portal has already been run").into());
        };
        if self.connection.transaction_status() == TransactionStatus::Failed {
            let message = "current transaction is aborted, and its portals cannot be read";
            return Err(Error::new(SqlState::FAILED_TRANSACTION, message).into());
        }
        let known = portal.statement.columns.lock();
        if !known.as_deref().is_some_and(|known| are_read_alike(known, rows.columns())) {
            // The wording is what drivers look for, to prepare the statement again.
            let message = "cached plan must not change result type";
            return Err(Error::new(SqlState::NOT_SUPPORTED, message).into());
        }
        let formats = Format::list(&portal.codes, rows.columns().len())?;
        match self.send_rows(rows, &formats, most)? {
            count if count == most => self.wire.send(PortalSuspended::new()),
            count => self.wire.send(CommandComplete::new(rows.tag(count))),
        }
    }

    pub fn close(&mut self, Close { target_type, name, .. }: Close) -> Outcome {
        let name = name.unwrap_or_default();
        match target_type {
            b'S' => {
                self.statements.remove(&name);
                self.connection.release_statement(&name);
            }
            b'P' => _ = self.portals.remove(&name),
            _ => return Err(violation("invalid target of a Close message").into()),
        }
        self.wire.send(CloseComplete::new())
    }
}

/// Whether a client that expects the one kind of rows understands the other.
fn are_read_alike(known: &[Column], found: &[Column]) -> bool {
    let kind = |Column { name, ty, .. }: &Column| {
        (name.clone(), if ty.is_text() { DataType::Text.oid() } else { ty.oid() })
    };
    known == found || known.iter().map(kind).eq(found.iter().map(kind))
}
