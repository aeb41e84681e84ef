//! Kubernetes objects as JSON text: lazy access, paths, comparison, field ownership and patches.
//!
//! Every other module builds on this one. A [`Document`] checks a text once, and a [`Json`] borrows one value of it. A
//! [`Path`] names one field, and a [`Pattern`] names many. Of the two objects in an update, "live" is the one that is
//! stored, and "sent" is the one that the write would store.

mod changes;
pub mod diff;
mod json;
mod kind;
pub mod lookup;
pub mod managed;
pub mod patch;
mod path;
mod pattern;
mod quantity;
mod scan;
mod syntax;
pub mod text;

pub use changes::{Objects, Pair};
pub use json::{Document, Json};
pub use kind::Kind;
pub use path::{Path, PathStep, Side};
pub use pattern::{Pattern, Segment};
pub use quantity::Quantity;
pub use syntax::SyntaxError;
