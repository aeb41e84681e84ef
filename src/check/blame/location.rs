//! Makes the locations that findings point at, for the `blame` and `lint` modules.

use std::path::Path;

use serde_json::Value;

use crate::check::pair::value_at;
use crate::manifest::{Identity, ManifestFile};
use crate::object::Path as FieldPath;
use crate::output::FileLocation;
use crate::repo::Tree;

/// A field of an object, as one file has it.
pub struct WrittenField {
    pub location: FileLocation,
    /// This is null if the file has the object without the field.
    pub value: Value,
}

/// Returns the location of a byte offset in the file called `name`, with an excerpt of that line.
pub fn location_in(name: String, file: &ManifestFile, offset: usize) -> FileLocation {
    let position = file.position_of(offset);
    FileLocation {
        file: name,
        line: position.line,
        column: position.column,
        excerpt: Some(file.excerpt_at(offset)),
    }
}

/// Finds a field in the file's manifest or patch that has the kind and name of `object`.
pub fn find_field(
    tree: &Tree,
    path: &Path,
    object: &Identity,
    field: &FieldPath,
) -> Option<WrittenField> {
    let file = tree.read(path).ok()?;
    // Searching the text costs far less than parsing it.
    if !file.contains(&object.name) {
        return None;
    }
    let parsed = file.parsed().ok()?;
    let manifest = parsed.manifests.iter().find(|manifest| {
        manifest.identity.kind == object.kind && manifest.identity.name == object.name
    })?;
    Some(WrittenField {
        location: location_in(tree.display_name(path), parsed, manifest.offset_of(field)),
        value: value_at(&manifest.to_value(), field).clone(),
    })
}
