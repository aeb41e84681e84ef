//! Manifests as people save them.

mod source;

pub use source::Source;
