//! The operators of one fragment: their inputs, and the columns that they read and define.

use rustc_hash::{FxHashMap, FxHashSet};
use shardlift_builtins::column::Dictionary;
use shardlift_plan::{
    Aggregate, Column, ColumnId, CteId, DataType, Expr, FragmentId, FrameBound, Held, Join,
    JoinKind, Operator, Plan, Promised, Repeat, Scan, Skewed, SortKey, Source, Value, Window,
    WindowFunction,
};

use super::expr::{held, is_held_as};
use super::{Verdict, require};

const UNLOWERED: &str = "an operator is one that only the planner knows";
const MISTYPED: &str = "a column is used as another type than it has";

/// Rows that come from another fragment.
pub enum Input {
    Received(FragmentId, Vec<DataType>),
    /// Each column with its position in the WITH query.
    Shared(CteId, Vec<(DataType, usize)>),
}

/// The columns that an operator puts out.
#[derive(Default)]
pub struct Scope(FxHashSet<ColumnId>);

#[derive(Default)]
pub struct Verifier {
    /// A kernel may know a column beyond its scope, so an id has one type throughout.
    columns: FxHashMap<ColumnId, DataType>,
    /// The types of the recursions whose second inputs are being checked.
    rounds: Vec<Vec<DataType>>,
    pub inputs: Vec<Input>,
}

impl Scope {
    pub fn require(&self, id: ColumnId) -> Verdict {
        require(self.0.contains(&id), "a column is out of reach")
    }
}

fn types(columns: &[Column]) -> Vec<DataType> {
    columns.iter().map(|column| column.ty).collect()
}

/// A column may be passed on as an array, without a kernel that would convert it.
fn are_laid_out_alike(a: DataType, b: DataType) -> bool {
    a == b || a.is_held_as_text() && b.is_held_as_text()
}

impl Verifier {
    pub fn plan(&mut self, plan: &Plan) -> Verdict<Scope> {
        match (&plan.operator, &plan.inputs[..]) {
            (Operator::Scan(scan), []) => self.scan(scan),
            (Operator::Values { columns, rows }, []) => self.values(columns, rows),
            (Operator::Receive { from, columns, order }, []) => {
                self.inputs.push(Input::Received(*from, types(columns)));
                let scope = self.scope_of(columns)?;
                self.sort_keys(order, &scope).map(|()| scope)
            }
            (Operator::WorkingTable { columns }, []) => {
                require(self.rounds.last() == Some(&types(columns)), "a recursion is missing")?;
                self.scope_of(columns)
            }
            (Operator::Join(join), [left, right]) => self.join(join, left, right),
            (Operator::UnionAll { columns, inputs }, plans) if plans.len() == inputs.len() => {
                plans.iter().zip(inputs).try_for_each(|(it, ids)| self.branch(it, ids, columns))?;
                self.scope_of(columns)
            }
            (Operator::Recursion { columns, inputs, .. }, [first, round]) if inputs.len() == 2 => {
                self.branch(first, &inputs[0], columns)?;
                self.rounds.push(types(columns));
                self.branch(round, &inputs[1], columns)?;
                self.rounds.pop();
                self.scope_of(columns)
            }
            (operator, [input]) => self.plan(input).and_then(|scope| self.above(operator, scope)),
            _ => Err("an operator has a wrong number of inputs"),
        }
    }

    /// An operator with one input, whose columns are `scope`.
    fn above(&mut self, operator: &Operator, scope: Scope) -> Verdict<Scope> {
        match operator {
            Operator::Filter(terms) => self.conditions(terms, &scope).map(|()| scope),
            Operator::Project(outputs) => self.project(outputs, &scope),
            Operator::Aggregate(aggregate) => self.aggregate(aggregate, &scope),
            Operator::Window(window) => self.window(window, scope),
            Operator::Sort(sort) => self.sort_keys(&sort.keys, &scope).map(|()| scope),
            Operator::Limit(_) => Ok(scope),
            Operator::Repeat(repeat) => self.repeat(repeat, scope),
            _ => Err("an operator has an input that it cannot have"),
        }
    }

    fn ty(&self, id: ColumnId, scope: &Scope) -> Verdict<DataType> {
        scope.require(id).map(|()| self.columns[&id])
    }

    pub fn read(&self, column: Column, scope: &Scope) -> Verdict {
        require(are_laid_out_alike(self.ty(column.id, scope)?, column.ty), MISTYPED)
    }

    fn define(&mut self, column: Column, scope: &mut Scope) -> Verdict {
        held(column.ty)?;
        let known = *self.columns.entry(column.id).or_insert(column.ty);
        require(are_laid_out_alike(known, column.ty), MISTYPED)?;
        require(scope.0.insert(column.id), "a column is defined twice")
    }

    fn scope_of<'a>(&mut self, columns: impl IntoIterator<Item = &'a Column>) -> Verdict<Scope> {
        let mut scope = Scope::default();
        columns.into_iter().try_for_each(|&column| self.define(column, &mut scope))?;
        Ok(scope)
    }

    pub fn sort_keys(&self, keys: &[SortKey], scope: &Scope) -> Verdict {
        keys.iter().try_for_each(|key| self.read(key.column, scope))
    }

    pub fn skewed(&self, Skewed { key, hot, .. }: &Skewed, scope: &Scope) -> Verdict {
        let key = self.ty(*key, scope)?.held();
        hot.iter().try_for_each(|value| require(self.expr(value, scope)? == key, MISTYPED))
    }

    fn scan(&mut self, scan: &Scan) -> Verdict<Scope> {
        let scope = self.scope_of(scan.columns.iter().map(|(column, _)| column))?;
        self.conditions(&scan.filter, &scope)?;
        scan.join_filters.iter().try_for_each(|filter| scope.require(filter.column))?;
        let may_promise = matches!(scan.source, Source::Files(_) | Source::Arrow(_));
        require(
            may_promise || scan.promise.is_none(),
            "only files and registered data make promises",
        )?;
        let mut promised =
            scan.columns.iter().filter_map(|(it, at)| Some((it.ty, scan.promised(*at)?)));
        require(promised.all(|(ty, it)| can_keep(ty, it)), "a promise does not fit its column")?;
        if let Source::Shared { id, .. } = scan.source {
            let read = scan.columns.iter().map(|&(column, position)| (column.ty, position));
            self.inputs.push(Input::Shared(id, read.collect()));
        }
        Ok(scope)
    }

    fn values(&mut self, columns: &[Column], rows: &[Vec<Value>]) -> Verdict<Scope> {
        let scope = self.scope_of(columns)?;
        require(rows.iter().all(|row| row.len() == columns.len()), "a row has a wrong length")?;
        for (at, Column { ty, .. }) in columns.iter().enumerate() {
            let (held, bounds) = (ty.held(), ty.bounds());
            let fits = |value: &Value| {
                is_held_as(value, held)
                    && value.as_int().zip(bounds).is_none_or(|(it, all)| all.contains(it))
            };
            require(rows.iter().all(|row| fits(&row[at])), "a value is outside its type")?;
        }
        Ok(scope)
    }

    fn project(&mut self, outputs: &[(Column, Expr)], scope: &Scope) -> Verdict<Scope> {
        for (column, expr) in outputs {
            require(self.expr(expr, scope)? == column.ty.held(), MISTYPED)?;
        }
        self.scope_of(outputs.iter().map(|(column, _)| column))
    }

    fn branch(&mut self, plan: &Plan, ids: &[ColumnId], columns: &[Column]) -> Verdict {
        let scope = self.plan(plan)?;
        require(ids.len() == columns.len(), "a union's branch has a wrong number of columns")?;
        ids.iter().zip(columns).try_for_each(|(&id, &it)| self.read(Column { id, ..it }, &scope))
    }

    fn join(&mut self, join: &Join, left: &Plan, right: &Plan) -> Verdict<Scope> {
        require(!matches!(join.kind, JoinKind::Any(_)), UNLOWERED)?;
        let (mut both, right) = (self.plan(left)?, self.plan(right)?);
        for key in &join.keys {
            let held = self.expr(&key.left, &both)?;
            let may_filter = held == Held::Int || key.filter.is_none();
            require(self.expr(&key.right, &right)? == held && may_filter, MISTYPED)?;
        }
        require(right.0.iter().all(|&id| both.0.insert(id)), "a column is defined twice")?;
        self.conditions(&join.condition, &both)?;
        if !join.kind.outputs_left() {
            return Ok(right);
        } else if !join.kind.outputs_right() {
            right.0.iter().for_each(|id| _ = both.0.remove(id));
        }
        if let Some(mark) = join.kind.mark() {
            require(mark.ty == DataType::Boolean, MISTYPED)?;
            self.define(mark, &mut both)?;
        }
        Ok(both)
    }

    fn aggregate(&mut self, aggregate: &Aggregate, scope: &Scope) -> Verdict<Scope> {
        let leading = aggregate.leading_keys.unwrap_or(0);
        require(leading <= aggregate.keys.len(), "an aggregate lacks keys")?;
        let mut outputs = self.project(&aggregate.keys, scope)?;
        for (column, call) in &aggregate.calls {
            require(!call.distinct && call.filter.is_none(), UNLOWERED)?;
            self.call(WindowFunction::Aggregate(call.function), &call.args, column.ty, scope)?;
            self.define(*column, &mut outputs)?;
        }
        Ok(outputs)
    }

    fn window(&mut self, window: &Window, mut scope: Scope) -> Verdict<Scope> {
        self.sort_keys(&window.sort_keys(), &scope)?;
        let peers = window.order.get(..window.peer_keys).ok_or("a window lacks keys")?;
        for (column, call) in &window.calls {
            self.call(call.function, &call.args, column.ty, &scope)?;
            for bound in &call.frame.bounds {
                let FrameBound::Value(value) = bound else { continue };
                let key = peers.first().map(|key| key.column.ty.held());
                require(key == Some(self.expr(value, &scope)?), MISTYPED)?;
            }
        }
        window.calls.iter().try_for_each(|(column, _)| self.define(*column, &mut scope))?;
        Ok(scope)
    }

    fn repeat(&mut self, repeat: &Repeat, mut scope: Scope) -> Verdict<Scope> {
        let Repeat { count, elements, index } = repeat;
        require([count.ty, index.ty] == [DataType::BigInt; 2], MISTYPED)?;
        self.read(*count, &scope)?;
        for (_, array) in elements {
            require(array.ty.held() == Held::Text, MISTYPED)?;
            self.read(*array, &scope)?;
        }
        let mut added = elements.iter().map(|(element, _)| element).chain([index]);
        added.try_for_each(|&column| self.define(column, &mut scope)).map(|()| scope)
    }
}

/// The reader of the files checks the values against it.
fn can_keep(ty: DataType, Promised { facts, dictionary }: &Promised) -> bool {
    let can_code = |entries: usize| {
        ty.held() == Held::Text && (1..=Dictionary::MAX_ENTRIES).contains(&entries)
    };
    facts.bounds.is_none_or(|it| it.min <= it.max && ty.held() == Held::Int)
        && dictionary.as_ref().is_none_or(|entries| can_code(entries.len()))
}
