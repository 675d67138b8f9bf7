//! Expressions as SQL-like text.

use rustc_hash::FxHashMap;
use shardlift_builtins::function::definition;
use shardlift_builtins::text_form;
use shardlift_plan::{ColumnId, ColumnIds, DataType, Expr, ExprKind, Operator, Plan, Value};

/// A longer list is cut short.
const MOST_LISTED: usize = 20;

pub(super) struct Printer<'a> {
    ids: &'a ColumnIds,
    /// What the projections compute, if they are not shown themselves.
    hidden: Option<FxHashMap<ColumnId, &'a Expr>>,
}

impl<'a> Printer<'a> {
    /// Shows each column with its id.
    pub fn by_id(ids: &'a ColumnIds) -> Self {
        Self { ids, hidden: None }
    }

    /// Shows only names, and a projected column as its expression.
    pub fn by_name(plan: &'a Plan, ids: &'a ColumnIds) -> Self {
        let mut hidden = FxHashMap::default();
        plan.walk(&mut |plan| {
            if let Operator::Project(outputs) = &plan.operator {
                let computed = outputs.iter().filter(|(_, expr)| expr.as_column().is_none());
                hidden.extend(computed.map(|(column, expr)| (column.id, expr)));
            }
        });
        Self { ids, hidden: Some(hidden) }
    }

    pub fn column(&self, id: ColumnId) -> String {
        let Some(hidden) = &self.hidden else { return format!("{}#{}", self.ids.name(id), id.0) };
        match hidden.get(&id) {
            // Only one level, since nested definitions may repeat each other.
            Some(expr) => Self { ids: self.ids, hidden: Some(FxHashMap::default()) }.expr(expr),
            None => self.ids.name(id).to_string(),
        }
    }

    pub fn list<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>, separator: &str) -> String {
        exprs.into_iter().map(|expr| self.expr(expr)).collect::<Vec<_>>().join(separator)
    }

    pub fn expr(&self, expr: &Expr) -> String {
        let infix =
            |operator: &str| format!("({})", self.list(&expr.args, &format!(" {operator} ")));
        let first = || self.expr(&expr.args[0]);
        match &expr.kind {
            ExprKind::Column(id) => self.column(*id),
            ExprKind::Literal(value) => literal(value, expr.ty),
            ExprKind::Arithmetic(operator) => infix(&operator.to_string()),
            ExprKind::Compare(operator) => infix(&operator.to_string()),
            ExprKind::NotDistinct => infix("IS NOT DISTINCT FROM"),
            ExprKind::And => infix("AND"),
            ExprKind::Or => infix("OR"),
            ExprKind::Not => format!("(NOT {})", first()),
            ExprKind::IsNull => format!("({} IS NULL)", first()),
            ExprKind::InList(list) => {
                format!("({} IN ({}))", first(), literals(list, expr.args[0].ty))
            }
            ExprKind::Case => self.case(&expr.args),
            ExprKind::Coalesce => format!("COALESCE({})", self.list(&expr.args, ", ")),
            ExprKind::Cast => format!("{}::{}", first(), expr.ty),
            ExprKind::Call(function) => {
                format!("{}({})", definition(*function).name, self.list(&expr.args, ", "))
            }
        }
    }

    fn case(&self, args: &[Expr]) -> String {
        let arms = args.chunks(2).map(|arm| match arm {
            [_, _] => format!("WHEN {} ", self.list(arm, " THEN ")),
            _ => format!("ELSE {} ", self.list(arm, "")),
        });
        format!("CASE {}END", arms.collect::<String>())
    }
}

fn literal(value: &Value, ty: DataType) -> String {
    let mut text = String::new();
    match value {
        Value::Null => return "NULL".to_owned(),
        Value::Int(value) if ty == DataType::Boolean => return (*value != 0).to_string(),
        Value::Text(value) if ty.is_text() => text.push_str(value),
        _ => text_form::write(value, ty, &mut text),
    }
    // A plan line stays one line.
    if ty.is_numeric() {
        text
    } else {
        format!("'{}'", text.replace('\'', "''").replace('\n', "\\n"))
    }
}

fn literals(list: &[Value], ty: DataType) -> String {
    let mut shown: Vec<_> = list.iter().take(MOST_LISTED).map(|value| literal(value, ty)).collect();
    shown.extend(
        (list.len() > MOST_LISTED).then(|| format!("and {} more", list.len() - MOST_LISTED)),
    );
    shown.join(", ")
}
