//! A file of manifests, and places in it.

use std::path::PathBuf;

use crate::manifest::ManifestFile;
use crate::output::{Excerpt, Place};

pub struct File {
    /// As it is shown.
    pub name: String,
    pub path: PathBuf,
    pub contents: ManifestFile,
}

impl File {
    pub fn place(&self, offset: usize) -> Place {
        let ((line, column), (before, after)) = (self.contents.position(offset), self.contents.excerpt(offset));
        Place { file: self.name.clone(), line, column, excerpt: Some(Excerpt { before, after }) }
    }
}
