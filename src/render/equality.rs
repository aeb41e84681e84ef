//! Equality and hashing for trait objects. `Tool` and `RenderStep` build on these, so that their implementations only
//! have to derive `PartialEq` and `Hash`.

use std::any::Any;
use std::hash::{Hash, Hasher};

pub trait DynEq: Any {
    /// Whether `other` has the same type and is equal.
    fn dyn_eq(&self, other: &dyn Any) -> bool;
}

impl<T: Any + PartialEq> DynEq for T {
    fn dyn_eq(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }
}

pub trait DynHash {
    fn dyn_hash(&self, hasher: &mut dyn Hasher);
}

impl<T: Hash> DynHash for T {
    fn dyn_hash(&self, mut hasher: &mut dyn Hasher) {
        self.hash(&mut hasher);
    }
}
