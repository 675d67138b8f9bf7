//! A function call as it is written, whatever its name stands for.

use shardlift_plan::{Error, Result, SqlState};
use sqlparser::ast::{self, DuplicateTreatment, FunctionArg, FunctionArgExpr, FunctionArguments};

use crate::error::refuse;
use crate::syntax::{function_name, name_position};

/// A call as it is written.
pub(super) struct Call<'t> {
    pub name: &'t str,
    pub args: Vec<&'t ast::Expr>,
    /// The positions of the arguments that are named, and their names.
    pub labels: Vec<(usize, &'t str)>,
    /// Whether the argument is `*`.
    pub star: bool,
    pub distinct: bool,
    pub filter: Option<&'t ast::Expr>,
    /// Among the arguments.
    pub order: &'t [ast::OrderByExpr],
    pub within_group: &'t [ast::OrderByExpr],
}

impl<'t> Call<'t> {
    pub fn read(function: &'t ast::Function) -> Result<Self> {
        let ast::Function {
            name,
            uses_odbc_syntax,
            parameters,
            args,
            within_group,
            filter,
            null_treatment,
            over: _,
        } = function;
        let FunctionArguments::List(ast::FunctionArgumentList {
            duplicate_treatment,
            args,
            clauses,
        }) = args
        else {
            return Err(Error::unsupported(name.to_string().to_uppercase()));
        };
        let (order, has_other_clause) = match &clauses[..] {
            [ast::FunctionArgumentClause::OrderBy(order)] => (&order[..], false),
            others => (&[][..], !others.is_empty()),
        };
        let clauses = [
            (null_treatment.is_some(), "IGNORE NULLS or RESPECT NULLS"),
            (has_other_clause, "a clause other than ORDER BY among a function's arguments"),
            (*uses_odbc_syntax, "ODBC syntax"),
            (!matches!(parameters, FunctionArguments::None), "a second list of arguments"),
        ];
        refuse(name_position(name), clauses)?;
        let name =
            function_name(name).ok_or_else(|| Error::unsupported("a function in a schema"))?;
        let distinct = *duplicate_treatment == Some(DuplicateTreatment::Distinct);
        let star = matches!(args.as_slice(), [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)]);
        if star && distinct {
            return Err(Error::new(SqlState::SYNTAX_ERROR, "DISTINCT needs an expression, not *"));
        }
        let mut labels = Vec::new();
        let args = args.iter().skip(star.into()).enumerate().map(|(index, arg)| match arg {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Ok(expr),
            FunctionArg::ExprNamed {
                name: ast::Expr::Identifier(label),
                arg: FunctionArgExpr::Expr(expr),
                ..
            }
            | FunctionArg::Named { name: label, arg: FunctionArgExpr::Expr(expr), .. }
                if name == "make_interval" =>
            {
                labels.push((index, &*label.value));
                Ok(expr)
            }
            _ => Err(Error::unsupported("a named or whole-row argument")),
        });
        Ok(Self {
            name,
            args: args.collect::<Result<_>>()?,
            labels,
            star,
            distinct,
            filter: filter.as_deref(),
            order,
            within_group,
        })
    }

    pub fn is_like_an_aggregate(&self) -> bool {
        self.star
            || self.distinct
            || self.filter.is_some()
            || self.order.len() + self.within_group.len() > 0
    }
}

/// The operand of `ALL (...)` after LIKE, which sqlparser takes for a call.
pub(super) fn all_of(expr: &ast::Expr) -> Option<&ast::Expr> {
    let ast::Expr::Function(function) = expr else { return None };
    let call = Call::read(function)
        .ok()
        .filter(|call| call.name == "all" && !call.is_like_an_aggregate())?;
    call.args.first().copied().filter(|_| call.args.len() == 1)
}
