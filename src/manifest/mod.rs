//! Manifests as people save them: reading, checking, fixing and comparing them. `check` and `review` are built on this.
//!
//! - Bytes become a [`Source`], and that becomes [`Contents`]: a [`ManifestFile`] with its [`Manifest`]s, a template, or
//!   a syntax error. Both YAML and JSON are read as kubectl reads them, and each key remembers where it was written.
//! - [`exported_fields`] finds what `kubectl get` has left in a manifest, and [`text_without_fields`] cuts that out.
//! - [`predict`] asks the engine which immutable fields an apply of a manifest would fail on.

mod applied;
mod defaults;
mod exported;
mod file;
mod fix;
mod json_stream;
mod leftover;
mod node;
mod object;
mod position;
mod predict;
mod scalar;
mod source;
pub mod unknown;
mod unparsed;
mod yaml;

pub use applied::{Baseline, objects_as_applied, stored_versions};
pub use exported::{ExportedField, exported_fields};
pub use file::{Contents, ManifestFile, has_manifest_extension};
pub use fix::{replace_file, text_without_fields};
pub use object::{Identity, Manifest};
pub use position::{Excerpt, Position};
pub use predict::{Prediction, predict};
pub use source::{MAX_FILE_BYTES, Source, TooLarge, read_argument};
pub use yaml::parse as parse_yaml;
