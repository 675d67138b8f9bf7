//! Sets of columns, and classes of columns that are equal.

use rustc_hash::FxHashMap;
use shardlift_plan::{Column, ColumnId, Expr, Plan};

/// A bit for each column id.
#[derive(Clone, Default)]
pub(crate) struct ColumnSet(Vec<u64>);

impl ColumnSet {
    /// The output columns of `plan`.
    pub fn of(plan: &Plan) -> Self {
        let mut set = Self::default();
        plan.for_each_output(&mut |column| set.add(column.id));
        set
    }

    pub fn add(&mut self, id: ColumnId) {
        let word = id.0 as usize / 64;
        if self.0.len() <= word {
            self.0.resize(word + 1, 0);
        }
        self.0[word] |= 1 << (id.0 % 64);
    }

    /// Adds `id`, and says whether it is new.
    pub fn insert(&mut self, id: ColumnId) -> bool {
        let new = !self.contains(id);
        self.add(id);
        new
    }

    pub fn add_mentions(&mut self, expr: &Expr) {
        expr.for_each_column(&mut |column| self.add(column.id));
    }

    pub fn add_all(&mut self, other: &Self) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0.iter_mut().zip(&other.0).for_each(|(word, other)| *word |= other);
    }

    pub fn intersection(mut self, other: &Self) -> Self {
        self.0.truncate(other.0.len());
        self.0.iter_mut().zip(&other.0).for_each(|(word, other)| *word &= other);
        self
    }

    pub fn contains(&self, id: ColumnId) -> bool {
        self.0.get(id.0 as usize / 64).is_some_and(|word| word >> (id.0 % 64) & 1 == 1)
    }

    /// Whether `expr` mentions one of these columns.
    pub fn touches(&self, expr: &Expr) -> bool {
        expr.any(&mut |expr| expr.as_column().is_some_and(|column| self.contains(column.id)))
    }

    /// Whether `expr` mentions no other columns.
    pub fn covers(&self, expr: &Expr) -> bool {
        !expr.any(&mut |expr| expr.as_column().is_some_and(|column| !self.contains(column.id)))
    }
}

impl FromIterator<ColumnId> for ColumnSet {
    fn from_iter<I: IntoIterator<Item = ColumnId>>(ids: I) -> Self {
        let mut set = Self::default();
        ids.into_iter().for_each(|id| set.add(id));
        set
    }
}

/// Classes of columns that equalities connect, in the order of their first mention.
#[derive(Default)]
pub(crate) struct Equivalences {
    /// A class that was merged into another one is empty.
    classes: Vec<Vec<Column>>,
    index: FxHashMap<ColumnId, usize>,
}

impl Equivalences {
    pub fn connect(&mut self, a: Column, b: Column) {
        let (a, b) = (self.position(a), self.position(b));
        if a != b {
            let (kept, merged) = (a.min(b), std::mem::take(&mut self.classes[a.max(b)]));
            self.index.extend(merged.iter().map(|column| (column.id, kept)));
            self.classes[kept].extend(merged);
        }
    }

    /// Where the class of `column` stands. A column that was in none gets its own.
    pub fn position(&mut self, column: Column) -> usize {
        *self.index.entry(column.id).or_insert_with(|| {
            self.classes.push(vec![column]);
            self.classes.len() - 1
        })
    }

    pub fn class_of(&self, id: ColumnId) -> &[Column] {
        self.index.get(&id).map_or(&[], |&class| &self.classes[class])
    }

    pub fn classes(&self) -> impl Iterator<Item = &[Column]> {
        self.classes.iter().map(Vec::as_slice).filter(|class| !class.is_empty())
    }
}
