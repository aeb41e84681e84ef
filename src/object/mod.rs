//! Kubernetes objects as JSON text: lazy access, paths, comparison, field ownership and patches.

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
pub mod text;

pub use json::{Document, Json};
pub use kind::Kind;
pub use path::{Path, Side, Step};
pub use pattern::{Objects, Pair, Pattern, Segment};
pub use quantity::Quantity;
pub use scan::SyntaxError;
