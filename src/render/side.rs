//! The two versions of a repository that `check` compares, and a pair of values with one for each.

use std::ops::{Index, IndexMut};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Side {
    /// The base of the change.
    Before,
    After,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct BySide<T> {
    pub before: T,
    pub after: T,
}

impl Side {
    pub fn other(self) -> Self {
        match self {
            Self::Before => Self::After,
            Self::After => Self::Before,
        }
    }
}

impl<T> BySide<T> {
    /// The value before the change, and then the value after it.
    pub fn both(&self) -> impl Iterator<Item = &T> {
        [&self.before, &self.after].into_iter()
    }
}

impl<T> Index<Side> for BySide<T> {
    type Output = T;

    fn index(&self, side: Side) -> &T {
        match side {
            Side::Before => &self.before,
            Side::After => &self.after,
        }
    }
}

impl<T> IndexMut<Side> for BySide<T> {
    fn index_mut(&mut self, side: Side) -> &mut T {
        match side {
            Side::Before => &mut self.before,
            Side::After => &mut self.after,
        }
    }
}
