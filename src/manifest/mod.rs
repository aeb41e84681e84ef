//! Manifests as people save them: reading, checking, fixing and comparing them.

mod defaults;
mod exported;
mod file;
mod fix;
mod json_stream;
mod node;
mod predict;
mod scalar;
mod source;
mod yaml;

pub use exported::{Leftover, leftovers};
pub use file::{Contents, Identity, Manifest, ManifestFile, has_manifest_extension};
pub use fix::{replace_file, without};
pub use predict::{Baseline, as_applied, predict};
pub use source::Source;
