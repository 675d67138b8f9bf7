//! Sends trees as flat arrays, so that decoding a message never recurses.

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// How deep expressions and plans may nest. Everything that walks them recurses, so the binder
/// refuses deeper ones, and the decoder any that rewrites could not have made from those.
pub const MAX_DEPTH: usize = 1000;
const MAX_DECODED_DEPTH: usize = 4 * MAX_DEPTH;

pub(crate) trait Tree: Sized {
    /// A node without its children.
    type Label: Serialize + DeserializeOwned;

    fn label(&self) -> Self::Label;
    fn children(&self) -> &[Self];
    fn assemble(label: Self::Label, children: Vec<Self>) -> Self;
}

/// Writes the nodes children first, each with its number of children.
pub(crate) fn serialize<T: Tree, S: Serializer>(root: &T, to: S) -> Result<S::Ok, S::Error> {
    let (mut nodes, mut pending) = (Vec::new(), vec![root]);
    while let Some(node) = pending.pop() {
        nodes.push((node.label(), node.children().len()));
        pending.extend(node.children());
    }
    nodes.reverse();
    nodes.serialize(to)
}

pub(crate) fn deserialize<'de, T: Tree, D: Deserializer<'de>>(from: D) -> Result<T, D::Error> {
    let malformed = || D::Error::custom("malformed tree");
    let (mut trees, mut depths) = (Vec::new(), Vec::new());
    for (label, children) in Vec::<(T::Label, usize)>::deserialize(from)? {
        let first = trees.len().checked_sub(children).ok_or_else(malformed)?;
        let depth = 1 + depths.drain(first..).max().unwrap_or(0);
        if depth > MAX_DECODED_DEPTH {
            return Err(D::Error::custom("tree is nested too deeply"));
        }
        let children = trees.split_off(first);
        trees.push(T::assemble(label, children));
        depths.push(depth);
    }
    trees.pop().filter(|_| trees.is_empty()).ok_or_else(malformed)
}

/// Implements serde's traits for a [`Tree`].
macro_rules! sent_flat {
    ($tree:ty) => {
        impl serde::Serialize for $tree {
            fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                crate::tree::serialize(self, to)
            }
        }

        impl<'de> serde::Deserialize<'de> for $tree {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                crate::tree::deserialize(from)
            }
        }
    };
}

pub(crate) use sent_flat;
