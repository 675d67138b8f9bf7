//! The different texts of a column, numbered in order of arrival.

use crate::call::TextView;

/// An immutable version of a column's dictionary. A later version starts with the same entries.
#[derive(Debug)]
pub struct Dictionary {
    /// Owns what `views` point into.
    _text: String,
    views: Vec<TextView>,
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
        Self { views: views.collect(), _text: text }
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

    pub fn entries(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        // SAFETY: the views point into `self._text`, which is never changed.
        self.views.iter().map(|view| unsafe { view.as_str() })
    }
}
