//! The different texts of a column, numbered in order of arrival.

use std::sync::{Arc, OnceLock};

use arrow_array::StringArray;

use crate::call::TextView;
use crate::{bytes, hash};

/// An immutable version of a column's dictionary. A later version starts with the same entries.
#[derive(Debug)]
pub struct Dictionary {
    /// Owns what `views` point into.
    _text: String,
    views: Vec<TextView>,
    in_order: OnceLock<Vec<u16>>,
    /// Open addressing: one more than a code, or zero. Most are zero.
    slots: OnceLock<Vec<u32>>,
    array: OnceLock<Arc<StringArray>>,
}

impl Dictionary {
    /// The most entries that codes of two bytes reach.
    pub const MAX_ENTRIES: usize = 1 << 16;

    /// The entries must differ from each other.
    pub fn new<'a>(entries: impl Iterator<Item = &'a str> + Clone) -> Self {
        let text: String = entries.clone().collect();
        let mut rest = text.as_str();
        let views = entries.map(|entry| {
            let (own, after) = rest.split_at(entry.len());
            rest = after;
            TextView::new(own)
        });
        Self {
            views: views.collect(),
            _text: text,
            in_order: OnceLock::new(),
            slots: OnceLock::new(),
            array: OnceLock::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.views.len()
    }

    pub fn is_empty(&self) -> bool {
        self.views.is_empty()
    }

    /// The entries by code, as kernels read them.
    pub fn views(&self) -> &[TextView] {
        &self.views
    }

    /// The entries by code, for Arrow.
    pub fn array(&self) -> &Arc<StringArray> {
        self.array.get_or_init(|| StringArray::from_iter_values(self.entries()).into())
    }

    /// The code of a text.
    #[inline]
    pub fn find(&self, text: &str) -> Option<usize> {
        let slots = self.slots.get_or_init(|| {
            let mut slots = vec![0; (4 * self.len()).next_power_of_two()];
            for (entry, number) in self.entries().zip(1..) {
                let place = self.search(&slots, entry);
                slots[place] = number;
            }
            slots
        });
        (slots[self.search(slots, text)] as usize).checked_sub(1)
    }

    /// The slot that has a text, or else the empty one where it belongs.
    #[inline(always)]
    fn search(&self, slots: &[u32], text: &str) -> usize {
        let (text, mask) = (text.as_bytes(), slots.len() - 1);
        let mut place = hash::slot(hash::mix(hash::of_text(text)), mask);
        // SAFETY: the views point into `self._text`, which is never changed.
        let entry = |number: u32| unsafe { self.views[number as usize - 1].as_str() }.as_bytes();
        while slots[place] != 0 && !bytes::same(entry(slots[place]), text) {
            place = (place + 1) & mask;
        }
        place
    }

    /// The codes in the order of their texts.
    pub fn in_order(&self) -> &[u16] {
        self.in_order.get_or_init(|| {
            let mut entries: Vec<(&str, u16)> = self.entries().zip(0..=u16::MAX).collect();
            entries.sort_unstable();
            entries.into_iter().map(|(_, code)| code).collect()
        })
    }

    /// Each code's place in that order.
    pub fn ranks(&self) -> Vec<u16> {
        let mut ranks = vec![0; self.len()];
        self.in_order()
            .iter()
            .zip(0..=u16::MAX)
            .for_each(|(&code, rank)| ranks[usize::from(code)] = rank);
        ranks
    }

    pub fn entries(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        // SAFETY: the views point into `self._text`, which is never changed.
        self.views.iter().map(|view| unsafe { view.as_str() })
    }
}
