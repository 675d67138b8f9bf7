//! Who the members of a cluster are, and which nodes have a current copy of each shard.
//!
//! A layout is part of a version. Every holder of a shard has all of that shard's files in that
//! version, and every holder of any shard has all files of the replicated tables.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    /// Rises with each promotion.
    pub epoch: u64,
    pub coordinator: Member,
    pub standby: Option<Member>,
    pub attachment: Attachment,
    /// A catalog below this version has missed commits, and must not be promoted.
    pub floor: u64,
    pub nodes: Vec<Member>,
    /// How many holders a shard needs before it is written to.
    pub copies: usize,
    /// By shard, the one to read from first.
    pub holders: Vec<Vec<Arc<str>>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub name: Arc<str>,
    /// `HOST:PORT`
    pub address: String,
}

/// Whether commits wait for the standby.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Attachment {
    Attached,
    /// Not until it shows up.
    Awaited,
    Detached,
}

impl Layout {
    /// With one shard for each node.
    pub fn new(
        coordinator: Member,
        standby: Option<Member>,
        nodes: Vec<Member>,
        copies: usize,
    ) -> Self {
        let attachment =
            if standby.is_some() { Attachment::Attached } else { Attachment::Detached };
        let holders = vec![Vec::new(); nodes.len()];
        Self { epoch: 1, coordinator, standby, attachment, floor: 0, nodes, copies, holders }
            .spread_over(|_| true)
    }

    pub fn shards(&self) -> usize {
        self.holders.len()
    }

    pub fn attached_standby(&self) -> Option<&Member> {
        self.standby.as_ref().filter(|_| self.attachment == Attachment::Attached)
    }

    /// Who has the files of a shard, or for `None` those of the replicated tables.
    pub fn holders_of(&self, shard: Option<usize>) -> BTreeSet<&Arc<str>> {
        match shard {
            Some(shard) => self.holders[shard % self.shards()].iter().collect(),
            None => self.holders.iter().flatten().collect(),
        }
    }

    /// The nodes in the order in which they should hold a shard: its own, and then the next.
    pub fn candidates(&self, shard: usize) -> impl Iterator<Item = &Arc<str>> {
        self.nodes.iter().cycle().skip(shard).take(self.nodes.len()).map(|node| &node.name)
    }

    /// Where the copies should be. A holder that is down stays one if nobody can take its place,
    /// and stays current, because nothing is written meanwhile.
    pub fn spread_over(mut self, is_up: impl Fn(&str) -> bool) -> Self {
        let wanted = |(shard, holders): (usize, &Vec<Arc<str>>)| {
            if !holders.is_empty() && !holders.iter().any(|holder| is_up(holder)) {
                return holders.clone();
            }
            let up = self.candidates(shard).filter(|node| is_up(node));
            let down = self.candidates(shard).filter(|node| !is_up(node) && holders.contains(node));
            let chosen: Vec<_> = up.chain(down).take(self.copies).collect();
            self.candidates(shard).filter(|node| chosen.contains(node)).cloned().collect()
        };
        self.holders = self.holders.iter().enumerate().map(wanted).collect();
        self
    }

    /// How many nodes must store a new epoch for a promotion.
    pub fn majority(&self) -> usize {
        self.nodes.len() / 2 + 1
    }

    /// So many nodes include one of every majority, and so would know of a promotion.
    pub fn witnesses(&self) -> usize {
        self.nodes.len().div_ceil(2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spread(layout: Layout, down: &str) -> (String, Layout) {
        let layout = layout.spread_over(|node| !down.contains(node));
        (Vec::from_iter(layout.holders.iter().map(|it| it.concat())).join(" "), layout)
    }

    #[test]
    fn copies_move_only_to_nodes_that_are_up_and_then_back() {
        let member = |name: &str| Member { name: name.into(), address: String::new() };
        let first = Layout::new(member("-"), None, ["a", "b", "c"].map(member).into(), 2);
        assert_eq!(spread(first.clone(), "").0, "ab bc ca");
        let (holders, without_b) = spread(first.clone(), "b");
        assert_eq!(holders, "ac ca ca");
        assert_eq!(spread(without_b.clone(), "").1, first);
        assert_eq!(spread(without_b.clone(), "bc").0, "ac ca ca");
        // The one node that is up has no current copy to give.
        assert_eq!(spread(without_b.clone(), "ac").0, "ac ca ca");
        assert_eq!(spread(Layout { copies: 1, ..without_b }, "bc").0, "a a a");
    }
}
