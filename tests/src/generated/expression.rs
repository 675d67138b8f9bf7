//! Random expressions: scalars, subqueries, aggregates and window calls.

use super::query::Writer;
use super::schema::Kind;
use super::templates::{self, COMPARISONS, DIRECTIONS, EXCLUSIONS, FRAMES};

/// Something that an expression may mention.
#[derive(Clone)]
pub struct Name {
    pub sql: String,
    pub kind: Kind,
    /// Only plain columns can be mentioned inside a subquery.
    pub is_column: bool,
}

#[derive(Clone, Default)]
pub struct Scope {
    pub own: Vec<Name>,
    pub outer: Vec<Name>,
}

impl Scope {
    /// The outer names of a subquery.
    pub fn columns(&self) -> Vec<Name> {
        self.outer.iter().chain(&self.own).filter(|name| name.is_column).cloned().collect()
    }

    pub fn without_outer(&self) -> Self {
        Self { own: self.own.clone(), outer: Vec::new() }
    }
}

impl Writer<'_> {
    /// Preferably one that a name has.
    pub fn kind(&mut self, scope: &Scope) -> Kind {
        match self.dice.chance(10) || scope.own.is_empty() {
            true => self.dice.pick(&Kind::USUAL),
            false => self.dice.pick(&scope.own).kind,
        }
    }

    pub fn expr(&mut self, kind: Kind, scope: &Scope, depth: usize) -> String {
        self.part(|this| {
            let (is_subquery, is_compound) = (
                this.dice.chance(if kind == Kind::Bool { 22 } else { 9 }),
                this.dice.chance(if kind == Kind::Bool { 90 } else { 45 }),
            );
            let choices = if this.dice.chance(if kind == Kind::Bool { 5 } else { 35 }) {
                templates::OF_ANY_KIND
            } else {
                templates::scalars(kind)
            };
            let template = this.dice.pick(choices);
            if depth > 0 && is_subquery && this.has_room() {
                this.subquery(kind, scope)
            } else if depth > 0 && is_compound {
                format!("({})", this.fill(template, kind, scope, depth - 1))
            } else {
                this.leaf(kind, scope)
            }
        })
    }

    fn leaf(&mut self, kind: Kind, scope: &Scope) -> String {
        let of_kind = |names: &[Name]| -> Vec<String> {
            names.iter().filter(|it| it.kind == kind).map(|it| it.sql.clone()).collect()
        };
        let (own, outer) = (of_kind(&scope.own), of_kind(&scope.outer));
        let names = if !outer.is_empty() && self.dice.chance(25) { outer } else { own };
        if names.is_empty() || self.dice.chance(8) {
            kind.literal(&mut self.dice)
        } else {
            self.dice.pick(&names)
        }
    }

    fn fill(&mut self, template: &str, own: Kind, scope: &Scope, depth: usize) -> String {
        let (any, mut sql, mut first) = (self.kind(scope), String::new(), None);
        let mut letters = template.chars();
        while let Some(sign) = letters.next() {
            if !"$#".contains(sign) {
                sql.push(sign);
                continue;
            }
            let letter = letters.next().expect("a letter follows");
            let kind = || match letter {
                'x' => own,
                'y' => any,
                _ => templates::kind(letter),
            };
            let operand = match (sign, letter) {
                (_, 'o') => self.dice.pick(COMPARISONS).into(),
                (_, '1') => first.clone().expect("there is a first operand"),
                ('#', _) => self.part(|this| kind().literal(&mut this.dice)),
                _ => self.expr(kind(), scope, depth),
            };
            sql += &operand;
            first.get_or_insert(operand);
        }
        sql
    }

    /// A comparison of a name on each side, mostly an equality.
    pub fn link(&mut self, left: &[Name], right: &[Name], only_equal: bool) -> Option<String> {
        let pairs = left
            .iter()
            .flat_map(|a| right.iter().filter(|b| a.kind == b.kind).map(move |b| (a, b)));
        let pairs: Vec<_> = pairs.collect();
        let (a, b) = (!pairs.is_empty()).then(|| self.dice.pick(&pairs))?;
        let test = match !only_equal && self.dice.chance(25) {
            true => self.dice.pick(&["<", ">=", "<>", "IS NOT DISTINCT FROM"]),
            false => "=",
        };
        Some(format!("{} {test} {}", a.sql, b.sql))
    }

    fn subquery(&mut self, kind: Kind, scope: &Scope) -> String {
        let outer = if self.dice.chance(75) { scope.columns() } else { Vec::new() };
        if kind != Kind::Bool || self.dice.chance(10) {
            return format!("({})", self.single_row(kind, &outer));
        }
        let (not, test) = (self.dice.pick(&["", "NOT "]), self.dice.pick(COMPARISONS));
        let kinds: Vec<_> =
            (0..1 + usize::from(self.dice.chance(20))).map(|_| self.kind(scope)).collect();
        let row =
            kinds.iter().map(|&kind| self.expr(kind, scope, 1)).collect::<Vec<_>>().join(", ");
        let query = self.query(&kinds, &outer).sql;
        match self.dice.below(6) {
            0 | 1 => format!("({not}EXISTS ({query}))"),
            2 | 3 => format!("(({row}) {not}IN ({query}))"),
            4 => format!("(({row}) {test} ANY ({query}))"),
            _ => format!("(({row}) {test} ALL ({query}))"),
        }
    }

    /// An aggregate over outer columns alone would belong to the outer query, so none is mentioned
    /// unless the filter has an own one.
    pub fn aggregate(&mut self, kind: Kind, scope: &Scope) -> String {
        let template = self.dice.pick(templates::aggregates(kind));
        if !self.dice.chance(15) {
            return self.fill(template, kind, &scope.without_outer(), 1).replace('§', "");
        }
        let own = self.dice.pick(&scope.own).sql;
        let filter =
            format!(" FILTER (WHERE {own} IS NULL OR {})", self.expr(Kind::Bool, scope, 1));
        self.fill(template, kind, scope, 1).replace('§', &filter)
    }

    /// With `is_total`, the order is by all names, so that only equal rows are peers.
    pub fn window(&mut self, kind: Kind, scope: &Scope, is_total: bool) -> String {
        let mut choices: Vec<&str> = templates::aggregates(kind).to_vec();
        choices.retain(|call| !call.contains("DISTINCT") && !call.contains("ORDER BY"));
        choices.extend(templates::RANKS.iter().filter(|_| kind == Kind::Big));
        if is_total {
            choices.extend(if kind == Kind::Big {
                templates::NUMBERINGS
            } else {
                templates::POSITIONAL
            });
        }
        let template = self.dice.pick(&choices);
        let mut over = String::new();
        if self.dice.chance(60) {
            over = format!("PARTITION BY {} ", self.dice.pick(&scope.own).sql);
        }
        let mut keys = vec![self.dice.pick(&scope.own)];
        keys.extend(scope.own.iter().filter(|_| is_total).cloned());
        if is_total || self.dice.chance(70) {
            // PostgreSQL 15 drops a sort key that a join has equated with another, even where
            // grouping sets have since made one NULL. It does not see through an expression.
            let is_grouped = scope.own.iter().any(|name| !name.is_column);
            let order = keys.iter().map(|key| match is_grouped {
                true => format!("coalesce({0}, {0}){1}", key.sql, self.dice.pick(DIRECTIONS)),
                false => key.sql.clone() + self.dice.pick(DIRECTIONS),
            });
            over += &format!("ORDER BY {}", order.collect::<Vec<_>>().join(", "));
            if self.dice.chance(50) {
                let is_number = matches!(keys[0].kind, Kind::Int | Kind::Big | Kind::Decimal);
                let units = if is_total {
                    "ROWS"
                } else if is_number && self.dice.chance(50) {
                    "RANGE"
                } else {
                    "GROUPS"
                };
                let (frame, mut exclusion) = (self.dice.pick(FRAMES), self.dice.pick(EXCLUSIONS));
                // With ties excluded, its `nth_value` and kin take the current row for a part of
                // any frame, and then disagree with its own `array_agg`.
                let lacks_current_row =
                    frame.contains("AND 1 PRECEDING") || frame.contains("BETWEEN 1 FOLLOWING");
                if lacks_current_row && template.contains("_value") && exclusion.ends_with("TIES") {
                    exclusion = " EXCLUDE GROUP";
                }
                over += &format!(" {units} {frame}{exclusion}");
            }
        }
        self.fill(template, kind, scope, 1).replace('§', &format!(" OVER ({over})"))
    }
}
