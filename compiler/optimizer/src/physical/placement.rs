//! How operators change the placement property, and what a placement allows.

use shardlift_builtins::placement::hash_values;
use shardlift_plan::{
    Column, ColumnId, Comparison, Distribution, Expr, ExprKind, JoinKey, JoinKind, Placement, Scan,
    Skewed, Source, Value,
};

type Classes = Vec<Vec<ColumnId>>;

pub(super) fn hashed(keys: impl Iterator<Item = ColumnId>) -> Placement {
    let classes: Classes = keys.map(|key| vec![key]).collect();
    if classes.is_empty() { Placement::Arbitrary } else { Placement::Hashed(classes) }
}

pub(super) fn of_scan(scan: &Scan, distribution: &Distribution) -> Placement {
    let read =
        |position: &usize| scan.columns.iter().find(|(_, at)| at == position).map(|c| c.0.id);
    match distribution {
        Distribution::Replicated => Placement::Replicated,
        Distribution::Hash(positions) if positions.iter().all(|key| read(key).is_some()) => {
            hashed(positions.iter().filter_map(read))
        }
        _ => Placement::Arbitrary,
    }
}

/// The placement hash of a scan's rows, if its filter fixes each column of the distribution key.
pub(super) fn shard(scan: &Scan, distribution: &Distribution) -> Option<u64> {
    let (Distribution::Hash(positions), Source::Table(_)) = (distribution, &scan.source) else {
        return None;
    };
    let fixed = |position: &usize| {
        let (key, _) = scan.columns.iter().find(|(_, at)| at == position)?;
        scan.filter.iter().find_map(|term| match (&term.kind, &term.args[..]) {
            (ExprKind::Compare(Comparison::Equal), [a, b]) if a.as_column() == Some(*key) => {
                Some((b.as_literal()?, b.ty))
            }
            _ => None,
        })
    };
    Some(hash_values(&positions.iter().map(fixed).collect::<Option<Vec<_>>>()?))
}

/// Partitioned rows as a table with these columns would describe them.
pub(super) fn as_distribution(placement: &Placement, columns: &[Column]) -> Distribution {
    let Placement::Hashed(classes) = placement else { return Distribution::Random };
    let position = |class: &Vec<_>| columns.iter().position(|column| class.contains(&column.id));
    let positions: Option<_> = classes.iter().map(position).collect();
    positions.map_or(Distribution::Random, Distribution::Hash)
}

pub(super) fn of_skewed(skewed: &Skewed) -> Placement {
    match skewed.hot.iter().all(|hot| hot.as_literal() == Some(&Value::Null)) {
        true => Placement::HashedExceptNulls(vec![vec![skewed.key]]),
        false => Placement::Arbitrary,
    }
}

pub(super) fn classes(placement: &Placement) -> Option<&Classes> {
    match placement {
        Placement::Hashed(classes) | Placement::HashedExceptNulls(classes) => Some(classes),
        _ => None,
    }
}

/// Replaces the columns at each position. With none left at one, the hash is of no use.
fn map_classes(placement: &Placement, change: impl Fn(&[ColumnId]) -> Vec<ColumnId>) -> Placement {
    let Some(old) = classes(placement) else { return placement.clone() };
    let new: Classes = old.iter().map(|class| change(class)).collect();
    match placement {
        _ if new.iter().any(Vec::is_empty) => Placement::Arbitrary,
        Placement::Hashed(_) => Placement::Hashed(new),
        _ => Placement::HashedExceptNulls(new),
    }
}

/// The placement after a projection, or after grouping by `outputs` on each node.
pub(super) fn through(placement: &Placement, outputs: &[(Column, Expr)]) -> Placement {
    map_classes(placement, |class| {
        let copies =
            |expr: &Expr| expr.as_column().is_some_and(|source| class.contains(&source.id));
        outputs.iter().filter(|(_, expr)| copies(expr)).map(|(column, _)| column.id).collect()
    })
}

/// Whether rows that agree on `keys`, NULLs included, lie on one node.
pub(super) fn keeps_together(placement: &Placement, keys: &[ColumnId]) -> bool {
    matches!(placement, Placement::Hashed(classes)
        if classes.iter().all(|class| class.iter().any(|column| keys.contains(column))))
}

/// Whether each row lies where the hash of exactly `keys` puts it.
pub(super) fn is_hashed_on(placement: &Placement, keys: &[ColumnId]) -> bool {
    matches!(placement, Placement::Hashed(classes) if classes.len() == keys.len()
        && classes.iter().zip(keys).all(|(class, key)| class.contains(key)))
}

/// A union is hashed if all its inputs are, on the same columns of it.
pub(super) fn of_union<'a>(
    columns: &[Column],
    mut inputs: impl Iterator<Item = (&'a Placement, &'a Vec<ColumnId>)> + Clone,
) -> Placement {
    let positions = inputs.clone().next().and_then(|(placement, ids)| {
        let position = |class: &Vec<_>| ids.iter().position(|id| class.contains(id));
        classes(placement)?.iter().map(position).collect::<Option<Vec<_>>>()
    });
    let Some(positions) = positions else { return Placement::Arbitrary };
    let agree = inputs.all(|(placement, ids)| {
        is_hashed_on(placement, &positions.iter().map(|&at| ids[at]).collect::<Vec<_>>())
    });
    if agree { hashed(positions.iter().map(|&at| columns[at].id)) } else { Placement::Arbitrary }
}

/// The operand of a key over the left (0) or right (1) input.
pub(super) fn operand(key: &JoinKey, side: usize) -> &Expr {
    [&key.left, &key.right][side]
}

/// Whether `key` is the column of input `side` at this position of its hash. Misplaced NULLs do
/// no harm only as long as they match nothing.
fn hashes_by(placement: &Placement, class: &[ColumnId], key: &JoinKey, side: usize) -> bool {
    operand(key, side).as_column().is_some_and(|column| class.contains(&column.id))
        && (!key.null_safe || matches!(placement, Placement::Hashed(_)))
}

/// For each position of the hash of input `side`, a join key on that column.
pub(super) fn hash_keys(
    placement: &Placement,
    keys: &[JoinKey],
    side: usize,
) -> Option<Vec<usize>> {
    let key_of =
        |class: &Vec<_>| keys.iter().position(|key| hashes_by(placement, class, key, side));
    classes(placement)?.iter().map(key_of).collect()
}

/// Whether rows that match lie on one node: a key pairs the two hashes position by position.
pub(super) fn are_colocated(left: &Placement, right: &Placement, keys: &[JoinKey]) -> bool {
    let Some((ours, theirs)) = classes(left).zip(classes(right)) else { return false };
    ours.len() == theirs.len()
        && ours.iter().zip(theirs).all(|(a, b)| {
            keys.iter().any(|key| hashes_by(left, a, key, 0) && hashes_by(right, b, key, 1))
        })
}

/// The placement after a join of inputs that lie as it needs them.
pub(super) fn of_join(
    kind: JoinKind,
    left: &Placement,
    right: &Placement,
    keys: &[JoinKey],
) -> Placement {
    match (kind, left) {
        (JoinKind::Inner, _) => {
            let spread = if *left == Placement::Replicated { right } else { left };
            map_classes(spread, |class| with_equal_columns(class, keys))
        }
        (JoinKind::Right | JoinKind::RightSemi | JoinKind::RightAnti, _) => right.clone(),
        (JoinKind::Full, Placement::Hashed(classes)) => {
            Placement::HashedExceptNulls(classes.clone())
        }
        _ => left.clone(),
    }
}

fn with_equal_columns(class: &[ColumnId], keys: &[JoinKey]) -> Vec<ColumnId> {
    let mut all = class.to_vec();
    for (a, b) in keys.iter().filter_map(|key| key.left.as_column().zip(key.right.as_column())) {
        match (all.contains(&a.id), all.contains(&b.id)) {
            (true, false) => all.push(b.id),
            (false, true) => all.push(a.id),
            _ => {}
        }
    }
    all
}
