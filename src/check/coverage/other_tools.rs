//! Recognizes the files of the tools that `check` does not run, and the files that no GitOps tool syncs.

use std::path::Path;

use crate::manifest::has_manifest_extension;

/// A language that generates manifests.
pub struct Language {
    pub name: &'static str,
    file_endings: &'static [&'static str],
    /// Whether a file is a manifest with placeholders, whose objects can be told from its text.
    pub is_template: bool,
}

const LANGUAGES: [Language; 5] = [
    Language {
        name: "Jsonnet",
        file_endings: &[".jsonnet", ".libsonnet"],
        is_template: false,
    },
    Language {
        name: "CUE",
        file_endings: &[".cue"],
        is_template: false,
    },
    Language {
        name: "KCL",
        file_endings: &[".k"],
        is_template: false,
    },
    Language {
        name: "Jinja",
        file_endings: &[".yaml.j2", ".yml.j2"],
        is_template: true,
    },
    Language {
        name: "helmfile",
        file_endings: &[".gotmpl"],
        is_template: true,
    },
];

/// The folders whose templates and programs no GitOps tool evaluates, or that only hold copies of libraries.
const FOLDERS_NOT_SYNCED: [&str; 16] = [
    "ansible",
    "roles",
    "playbooks",
    "terraform",
    "tofu",
    "talos",
    "docs",
    "examples",
    "hack",
    "scripts",
    "tests",
    "testdata",
    "vendor",
    "cue.mod",
    "node_modules",
    "dashboards",
];

pub fn language_of(path: &Path) -> Option<&'static Language> {
    let file_name = path.file_name()?.to_str()?;
    LANGUAGES.iter().find(|language| {
        let mut endings = language.file_endings.iter();
        endings.any(|ending| file_name.ends_with(ending))
    })
}

/// Whether the file's name says that it has values for a chart.
pub fn is_values_file(path: &Path) -> bool {
    has_manifest_extension(path)
        && path
            .iter()
            .any(|name| name.to_string_lossy().contains("values"))
}

/// Whether the file or a folder above it has a name that starts with a dot, as `.github` does.
pub fn is_hidden(path: &Path) -> bool {
    path.iter()
        .any(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// Whether the file lies where repositories keep what is not synced. This is a weak sign, so it counts only for a file
/// that no known root reads.
pub fn is_kept_apart(path: &Path) -> bool {
    is_hidden(path)
        || path
            .iter()
            .any(|name| FOLDERS_NOT_SYNCED.iter().any(|folder| name == *folder))
}

/// Whether the file lists what Fleet leaves out of a bundle, or Helm out of a chart.
pub fn is_ignore_file(path: &Path) -> bool {
    path.ends_with(".fleetignore") || path.ends_with(".helmignore")
}
