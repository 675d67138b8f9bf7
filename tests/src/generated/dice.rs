//! Random choices that can be simplified one at a time, which is how a failing query is shrunk.

use std::collections::HashSet;

/// Choice 0 is always the simplest.
#[derive(Default)]
pub struct Dice {
    state: u64,
    /// The throws that give 0 whatever they show.
    pub zeroed: HashSet<u64>,
    /// The throws so far that gave anything else.
    pub thrown: Vec<u64>,
}

impl Dice {
    pub fn new(seed: u64, zeroed: HashSet<u64>) -> Self {
        Self { state: seed, zeroed, thrown: Vec::new() }
    }

    /// SplitMix64, so that a seed means the same whatever the libraries' versions.
    pub fn next(&mut self) -> u64 {
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.state ^ self.state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    /// Starts a sequence of throws whose length changes no others. Give the result to `leave`.
    pub fn enter(&mut self) -> u64 {
        let inner = self.next();
        std::mem::replace(&mut self.state, inner)
    }

    pub fn leave(&mut self, outer: u64) {
        self.state = outer;
    }

    fn throw(&mut self, read: impl FnOnce(usize) -> usize) -> usize {
        let throw = self.next();
        let choice = if self.zeroed.contains(&throw) { 0 } else { read((throw >> 32) as usize) };
        self.thrown.extend((choice != 0).then_some(throw));
        choice
    }

    pub fn below(&mut self, count: usize) -> usize {
        self.throw(|number| number % count)
    }

    pub fn chance(&mut self, percent: usize) -> bool {
        self.throw(|number| usize::from(number % 100 < percent)) == 1
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }
}
