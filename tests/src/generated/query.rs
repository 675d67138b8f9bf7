//! Random queries, each with exactly one right answer: whatever picks among rows first sorts them
//! by all their columns.

use super::dice::Dice;
use super::expression::{Name, Scope};
use super::schema::{Kind, Table};
use super::templates::DIRECTIONS;

/// Bounds the product of the sizes of a statement's tables, and so its work.
const MOST_COMBINATIONS: usize = 40_000;
const MOST_SELECTS: usize = 8;

pub struct Query {
    pub sql: String,
    pub is_ordered: bool,
}

pub struct Writer<'a> {
    pub dice: Dice,
    tables: &'a [Table],
    ctes: Vec<Table>,
    names: usize,
    selects: usize,
    combinations: usize,
}

fn numbered(count: usize, item: impl FnMut(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(", ")
}

impl<'a> Writer<'a> {
    pub fn new(tables: &'a [Table], dice: Dice) -> Self {
        Self { dice, tables, ctes: Vec::new(), names: 0, selects: 0, combinations: 1 }
    }

    pub fn statement(&mut self) -> Query {
        let with = self.maybe(15, Self::with).unwrap_or_default();
        let kinds = self.kinds();
        let query = self.query(&kinds, &[]);
        Query { sql: with + &query.sql, ..query }
    }

    /// Writes something whose choices change no others.
    pub fn part<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.dice.enter();
        let written = write(self);
        self.dice.leave(outer);
        written
    }

    fn maybe<T>(&mut self, percent: usize, write: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.part(|this| this.dice.chance(percent).then(|| write(this)))
    }

    pub fn has_room(&self) -> bool {
        self.selects < MOST_SELECTS
    }

    fn name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    fn kinds(&mut self) -> Vec<Kind> {
        self.part(|this| {
            let others: Vec<_> =
                (0..this.dice.below(4)).map(|_| this.dice.pick(&Kind::USUAL)).collect();
            [&[Kind::Int][..], &others].concat()
        })
    }

    fn with(&mut self) -> String {
        let name = self.name("w");
        let (columns, query) = if self.dice.chance(30) {
            let (first, (other, names)) = (self.query(&[Kind::Int], &[]).sql, self.table());
            let own = vec![Name { sql: format!("{name}.c0"), kind: Kind::Int, is_column: true }];
            let link = self.link(&own, &names, false).expect("every table has an integer");
            let scope = Scope { own: [own, names].concat(), outer: Vec::new() };
            let next = self.expr(Kind::Int, &scope, 2);
            let round = format!(
                "SELECT {next} % 50, {name}.c1 + 1 FROM {name} JOIN {other} ON {link} WHERE {name}.c1 < 3"
            );
            (vec![Kind::Int; 2], format!("SELECT c0 % 9, 0 FROM ({first}) f UNION {round}"))
        } else {
            let columns = self.kinds();
            let query = self.query(&columns, &[]).sql;
            (columns, query)
        };
        let list = numbered(columns.len(), |index| format!("c{index}"));
        let rows = std::mem::replace(&mut self.combinations, 1).min(MOST_COMBINATIONS);
        self.ctes.push(Table { name: name.clone(), columns, rows });
        format!("WITH RECURSIVE {name}({list}) AS ({query}) ")
    }

    /// Its columns are `c0`, `c1` and so on.
    pub fn query(&mut self, kinds: &[Kind], outer: &[Name]) -> Query {
        self.part(|this| {
            let is_combined = this.dice.chance(12) && this.has_room();
            let mut sql = if is_combined {
                let operator = this.dice.pick(&[
                    "UNION ALL",
                    "UNION",
                    "UNION ALL",
                    "INTERSECT",
                    "EXCEPT",
                    "INTERSECT ALL",
                    "EXCEPT ALL",
                ]);
                format!(
                    "({}) {operator} ({})",
                    this.query(kinds, outer).sql,
                    this.query(kinds, outer).sql
                )
            } else {
                this.select(kinds, outer, false)
            };
            let is_ordered = this.dice.chance(20);
            if is_ordered {
                if this.dice.chance(20) && !is_combined && !sql.starts_with("SELECT DISTINCT") {
                    sql = sql.replacen("SELECT", "SELECT DISTINCT ON (1)", 1);
                }
                sql += " ORDER BY ";
                sql += &numbered(kinds.len(), |index| {
                    format!("{}{}", index + 1, this.dice.pick(DIRECTIONS))
                });
                sql += this.dice.pick(&[
                    "",
                    " LIMIT 1",
                    " LIMIT 3",
                    " LIMIT 5 OFFSET 2",
                    " OFFSET 1",
                    " LIMIT 10",
                    " LIMIT 1 OFFSET 1",
                ]);
            }
            Query { sql, is_ordered }
        })
    }

    pub fn single_row(&mut self, kind: Kind, outer: &[Name]) -> String {
        match self.dice.chance(30) {
            true => self.select(&[kind], outer, false) + " ORDER BY 1 LIMIT 1",
            false => self.select(&[kind], outer, true),
        }
    }

    fn select(&mut self, kinds: &[Kind], outer: &[Name], is_total: bool) -> String {
        self.selects += 1;
        let (from, own, mut terms) = self.part(|this| this.from(outer));
        let mut scope = Scope { own, outer: outer.to_vec() };
        terms.extend(self.maybe(70, |this| this.link(&scope.own, outer, false)).flatten());
        for percent in [40, 10] {
            terms.extend(self.maybe(percent, |this| this.expr(Kind::Bool, &scope, 2)));
        }
        let mut clauses = if terms.is_empty() {
            String::new()
        } else {
            format!(" WHERE {}", terms.join(" AND "))
        };
        clauses += &self.part(|this| match is_total || this.dice.chance(30) {
            true => this.grouping(kinds, &mut scope, is_total),
            false => String::new(),
        });
        let mut windows = Vec::new();
        for (percent, is_total) in [(8, true), (8, false), (3, false)] {
            windows.extend(self.maybe(percent, |this| {
                let kind = this.dice.pick(kinds);
                Name { sql: this.window(kind, &scope, is_total), kind, is_column: false }
            }));
        }
        let distinct = if self.dice.chance(10) { "DISTINCT " } else { "" };
        let outputs = numbered(kinds.len(), |index| {
            let window = windows.iter().position(|window| window.kind == kinds[index]);
            let value = window.map(|position| windows.remove(position).sql);
            format!("{} AS c{index}", value.unwrap_or_else(|| self.expr(kinds[index], &scope, 2)))
        });
        format!("SELECT {distinct}{outputs} FROM {from}{clauses}")
    }

    /// Replaces the own names of `scope` by keys and aggregates.
    fn grouping(&mut self, kinds: &[Kind], scope: &mut Scope, is_total: bool) -> String {
        let count = if is_total { 0 } else { self.dice.pick(&[1, 2, 0, 1, 3]) };
        let mut names: Vec<Name> = (0..count).map(|_| self.part(|this| this.key(scope))).collect();
        let keys = numbered(count, |index| names[index].sql.clone());
        let mut clauses = match self.dice.below(10) {
            _ if count == 0 => " GROUP BY ()".into(),
            7 => format!(" GROUP BY ROLLUP ({keys})"),
            8 => format!(" GROUP BY CUBE ({keys})"),
            9 => format!(" GROUP BY GROUPING SETS (({keys}), {keys})"),
            _ => format!(" GROUP BY {keys}"),
        };
        if count > 0 && self.dice.chance(15) {
            names.push(Name {
                sql: format!("grouping({keys})"),
                kind: Kind::Int,
                is_column: false,
            });
        }
        for &kind in kinds.iter().chain(&[Kind::Big]) {
            names.push(Name {
                sql: self.part(|this| this.aggregate(kind, scope)),
                kind,
                is_column: false,
            });
        }
        scope.own = names;
        if let Some(test) = self.maybe(20, |this| this.expr(Kind::Bool, scope, 1)) {
            clauses += &format!(" HAVING {test}");
        }
        clauses
    }

    fn key(&mut self, scope: &Scope) -> Name {
        let column = self.dice.pick(&scope.own);
        if !self.dice.chance(25) {
            return column;
        }
        let selects = std::mem::replace(&mut self.selects, MOST_SELECTS);
        let other = self.expr(column.kind, &scope.without_outer(), 1);
        self.selects = selects;
        Name { sql: format!("least({}, {other})", column.sql), is_column: false, ..column }
    }

    /// Also gives the columns, and the terms that WHERE must have.
    fn from(&mut self, outer: &[Name]) -> (String, Vec<Name>, Vec<String>) {
        let ((mut sql, mut own), mut terms) = (self.relation(outer), Vec::new());
        for percent in [45, 20, 8] {
            self.maybe(percent, |this| {
                let kind =
                    this.dice.pick(&["INNER", "LEFT", "CROSS", "LEFT", "RIGHT", "FULL", "INNER"]);
                let is_lateral =
                    this.dice.chance(12) && !matches!(kind, "RIGHT" | "FULL") && this.has_room();
                let (right, names) = match (is_lateral, this.dice.chance(10)) {
                    (true, _) => {
                        let (right, names) = this.derived(&[outer, &own].concat());
                        (format!("LATERAL {right}"), names)
                    }
                    (_, true) => {
                        let [(a, first), (b, second)] = [0, 1].map(|_| this.relation(outer));
                        let kind = this.dice.pick(&["INNER", "LEFT", "FULL"]);
                        let link = this
                            .link(&first, &second, true)
                            .expect("every relation has an integer");
                        (format!("({a} {kind} JOIN {b} ON {link})"), [first, second].concat())
                    }
                    _ => this.relation(outer),
                };
                // PostgreSQL cannot make a full join without an equality.
                let link =
                    this.link(&own, &names, kind == "FULL").expect("every relation has an integer");
                let mut condition = vec![link];
                condition.extend(this.maybe(15, |this| this.link(&own, &names, false)).flatten());
                own.extend(names);
                let scope = Scope { own: own.clone(), outer: outer.to_vec() };
                let extra = this.maybe(25, |this| this.expr(Kind::Bool, &scope, 2));
                if extra.is_some() && kind != "FULL" && this.dice.chance(20) {
                    condition.clear();
                }
                condition.extend(extra);
                if kind == "CROSS" {
                    sql += &format!(" CROSS JOIN {right}");
                    terms.extend(condition);
                } else {
                    sql += &format!(" {kind} JOIN {right} ON {}", condition.join(" AND "));
                }
            });
        }
        (sql, own, terms)
    }

    fn relation(&mut self, outer: &[Name]) -> (String, Vec<Name>) {
        self.part(|this| {
            if this.dice.chance(22) && this.has_room() { this.derived(outer) } else { this.table() }
        })
    }

    fn derived(&mut self, outer: &[Name]) -> (String, Vec<Name>) {
        let (mut kinds, scope) = (self.kinds(), Scope { own: Vec::new(), outer: outer.to_vec() });
        let sql = match self.dice.below(12) {
            10 => {
                let mut row = |_| {
                    format!(
                        "({})",
                        numbered(kinds.len(), |index| self.expr(kinds[index], &scope, 0))
                    )
                };
                format!("(VALUES {})", numbered(3, &mut row))
            }
            9 => {
                kinds = vec![Kind::Int, Kind::Big];
                let array =
                    self.expr(Kind::Array, &Scope { own: outer.to_vec(), outer: Vec::new() }, 0);
                format!("unnest({array}) WITH ORDINALITY")
            }
            11 => {
                kinds = vec![Kind::Int, Kind::Big];
                let stop =
                    self.expr(Kind::Int, &Scope { own: outer.to_vec(), outer: Vec::new() }, 0);
                format!("generate_series(0, {stop} % 4) WITH ORDINALITY")
            }
            _ => format!("({})", self.query(&kinds, outer).sql),
        };
        self.aliased(&sql, &kinds)
    }

    fn table(&mut self) -> (String, Vec<Name>) {
        let fits = |table: &&Table| table.rows * self.combinations <= MOST_COMBINATIONS;
        let ctes = std::iter::repeat_n(&self.ctes, 5).flatten();
        let choices: Vec<Table> = self.tables[..1]
            .iter()
            .chain(self.tables[1..].iter().chain(ctes).filter(fits))
            .cloned()
            .collect();
        let table = self.dice.pick(&choices);
        self.combinations *= table.rows.max(1);
        self.aliased(&table.name, &table.columns)
    }

    fn aliased(&mut self, sql: &str, kinds: &[Kind]) -> (String, Vec<Name>) {
        let alias = self.name("r");
        let name =
            |(index, &kind)| Name { sql: format!("{alias}.c{index}"), kind, is_column: true };
        let names = kinds.iter().enumerate().map(name).collect();
        let is_named = !sql.starts_with("(VALUES") && !sql.ends_with("ORDINALITY");
        let list = if is_named {
            String::new()
        } else {
            format!("({})", numbered(kinds.len(), |index| format!("c{index}")))
        };
        (format!("{sql} {alias}{list}"), names)
    }
}
