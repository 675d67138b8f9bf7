//! Files in FROM: a quoted path, or `read_csv` and its kin.

use shardlift_plan::{FileOption, FileRequest, Result, SqlState, shown_path};
use sqlparser::ast::{
    self, BinaryOperator, FunctionArg, FunctionArgExpr, Ident, ObjectName, TableAlias,
};

use super::Bound;
use crate::File;
use crate::binder::Binder;
use crate::error::{error, refuse};
use crate::rows::Rows;
use crate::syntax::{function_name, name_position, position};

/// Each function, and the format that it implies.
const FUNCTIONS: [(&str, Option<&str>); 6] = [
    ("read_csv", Some("csv")),
    ("read_json", Some("json")),
    ("read_ndjson", Some("json")),
    ("read_parquet", Some("parquet")),
    ("read_arrow", Some("arrow")),
    ("read_files", None),
];

impl Binder<'_, '_, '_> {
    pub fn files(&mut self, request: &FileRequest, alias: Option<&TableAlias>) -> Result<Bound> {
        let file = self.shared.catalog.file(request)?;
        let paths: Vec<_> = request.paths.iter().map(|path| shown_path(path)).collect();
        self.foreign(file, &paths.join(", "), alias)
    }

    /// Scans what another program has made, whose names may be in any letter case.
    pub(super) fn foreign(
        &mut self,
        file: File,
        name: &str,
        alias: Option<&TableAlias>,
    ) -> Result<Bound> {
        let columns = file.columns.iter().map(|it| (&*it.name, it.ty)).zip(0..);
        let mut bound = self.scan(file.source, name, columns, alias)?;
        bound.outputs.iter_mut().for_each(|output| output.any_case = true);
        Ok(bound)
    }

    /// `None` if the function is not one that reads files.
    pub(super) fn file_function(
        &mut self,
        name: &ObjectName,
        args: &[FunctionArg],
        with_ordinality: bool,
        alias: Option<&TableAlias>,
    ) -> Result<Option<Rows>> {
        let found = FUNCTIONS.into_iter().find(|(own, _)| Some(*own) == function_name(name));
        let Some((function, format)) = found else { return Ok(None) };
        let at = name_position(name);
        refuse(at, [(with_ordinality, "WITH ORDINALITY on files")])?;
        let usage = || {
            let message =
                format!("{function} takes a path or an array of paths, and then named options");
            error(SqlState::INVALID_PARAMETER, at, message)
                .with_hint(format!("For example: {function}('data/*', filename => true)"))
        };
        let Some((FunctionArg::Unnamed(FunctionArgExpr::Expr(paths)), options)) =
            args.split_first()
        else {
            return Err(usage());
        };
        let mut request = FileRequest { paths: constants(paths)?, ..FileRequest::default() };
        request.options.extend(format.map(|format| FileOption::new("format", format)));
        for option in options {
            let (name, value) = named(option).ok_or_else(usage)?;
            request
                .options
                .push(FileOption { name: name.to_lowercase(), values: constants(value)? });
        }
        let bound = self.files(&request, alias).map_err(|error| error.at(at))?;
        self.bring_into_scope(bound, Some(&Ident::new(function)), alias).map(Some)
    }
}

/// `name => value`, or `name = value` as other databases have it.
fn named(argument: &FunctionArg) -> Option<(&str, &ast::Expr)> {
    let (name, value) = match argument {
        FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => {
            return Some((&name.value, value));
        }
        FunctionArg::ExprNamed { name, arg: FunctionArgExpr::Expr(value), .. } => (name, value),
        FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::BinaryOp {
            left,
            op: BinaryOperator::Eq,
            right,
        })) => (&**left, &**right),
        _ => return None,
    };
    match name {
        ast::Expr::Identifier(name) => Some((&name.value, value)),
        ast::Expr::Value(word) if word.value == ast::Value::Null => Some(("null", value)),
        _ => None,
    }
}

/// The text of a literal, or of each in an array.
fn constants(expr: &ast::Expr) -> Result<Vec<String>> {
    let constant = |expr: &ast::Expr| {
        let text = match expr {
            ast::Expr::Value(value) => match &value.value {
                ast::Value::Number(..) | ast::Value::Boolean(_) => Some(value.to_string()),
                other => other.clone().into_string(),
            },
            _ => None,
        };
        let message = "the path and the options of a file must be literals";
        text.ok_or_else(|| error(SqlState::INVALID_PARAMETER, position(expr).unwrap_or(0), message))
    };
    match expr {
        ast::Expr::Array(array) => array.elem.iter().map(constant).collect(),
        _ => Ok(vec![constant(expr)?]),
    }
}
