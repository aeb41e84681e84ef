//! Manifests as people save them: reading, checking, fixing and comparing them.

mod defaults;
mod exported;
mod file;
mod fix;
mod json_stream;
mod leftover;
mod node;
mod predict;
mod scalar;
mod source;
pub mod unknown;
mod unparsed;
mod yaml;

pub use exported::{ExportedField, exported_fields};
pub use file::{Comment, Excerpt, Position};
pub use file::{Contents, Identity, Manifest, ManifestFile, has_manifest_extension};
pub use fix::{replace_file, text_without_fields};
pub use predict::{AppliedObjects, objects_as_applied};
pub use predict::{Baseline, Prediction, as_applied, predict};
pub use source::{MAX_FILE_BYTES, Source, TooLarge, read_argument};

// TRANSITION: use text_without_fields
pub use fix::text_without_fields as without;
