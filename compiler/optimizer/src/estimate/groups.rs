//! How many groups an aggregate has, and which of its keys tell them apart.

use std::cmp::Reverse;

use rustc_hash::FxHashSet;
use shardlift_plan::{Aggregate, Column, Expr};

use super::{Estimator, Profile, sane};

impl Estimator {
    /// The number of groups that `keys` make of `rows`.
    pub fn groups(&self, keys: &[(Column, Expr)], rows: f64) -> f64 {
        let mut per_table: Vec<(u64, f64)> = Vec::new();
        for (_, profile) in self.independent(keys, rows) {
            let (table, distinct) = (profile.origin_bit(), profile.distinct);
            match per_table.iter_mut().find(|(other, _)| table != 0 && *other == table) {
                Some((_, combinations)) => {
                    *combinations = profile.table_rows.min(*combinations * distinct);
                }
                None => per_table.push((table, distinct)),
            }
        }
        sane(per_table.iter().map(|(_, count)| count).product::<f64>().min(rows))
    }

    /// A low guess at `groups`. A function may make few values of many, so a computed key counts for
    /// nothing. Keys go together more often than not, so the others count for less than their product.
    pub fn fewest_groups(&self, keys: &[(Column, Expr)], rows: f64) -> f64 {
        let counted = keys.iter().filter(|(_, key)| !self.expr(key, rows).computed);
        let counted = Vec::from_iter(counted.cloned());
        let independent = self.independent(&counted, rows);
        let values = independent.iter().map(|(_, profile)| profile.distinct);
        let (richest, product) = (values.clone().fold(1.0, f64::max), values.product::<f64>());
        self.groups(&counted, rows).min((richest * product).sqrt())
    }

    /// Moves to the front the keys that are thought to determine the rest.
    pub fn lead_with_determining_keys(&self, aggregate: &mut Aggregate, rows: f64) {
        let leading = self.independent(&aggregate.keys, rows);
        let is_sound = |(_, key): &(usize, Profile)| !self.repeats_in_sample(key);
        if leading.len() < aggregate.keys.len() && leading.iter().all(is_sound) {
            let ids: Vec<_> = leading.iter().map(|(key, _)| aggregate.keys[*key].0.id).collect();
            aggregate.keys.sort_by_key(|(key, _)| !ids.contains(&key.id));
            aggregate.leading_keys = Some(ids.len());
        }
    }

    /// The keys that no other one determines, with their positions. Prefers integers.
    fn independent(&self, keys: &[(Column, Expr)], rows: f64) -> Vec<(usize, Profile)> {
        let mut profiles: Vec<_> =
            keys.iter().map(|(_, k)| self.expr(k, rows)).enumerate().collect();
        profiles.sort_by_key(|(key, profile)| {
            (Reverse(profile.determines.count_ones()), !keys[*key].0.ty.is_integer())
        });
        let mut determined = 0;
        profiles.retain(|(_, profile)| {
            let follows = determined & profile.origin_bit() != 0;
            determined |= if follows { 0 } else { profile.determines };
            !follows
        });
        profiles
    }

    /// Whether a column taken for its table's key has a common value after all. Hashing only it
    /// would put many groups in one chain.
    fn repeats_in_sample(&self, profile: &Profile) -> bool {
        let is_key = profile.determines & profile.origin_bit() != 0;
        let Some((scan, position)) = profile.origin.filter(|_| is_key) else { return false };
        let sample = &self.scans[scan].columns[position].sample;
        sample.iter().collect::<FxHashSet<_>>().len() < sample.len()
    }
}
