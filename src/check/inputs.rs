//! Turns the paths on the command line into files.

use std::collections::HashSet;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use ignore::WalkBuilder;

use super::file::File;
use super::report::Report;
use crate::manifest::{Source, has_manifest_extension};

const STDIN: &str = "-";

pub struct Input {
    pub path: PathBuf,
    /// Its place under the folder that was named, which tells apart objects of the same identity.
    pub relative: PathBuf,
}

pub struct Loaded {
    pub input: Input,
    pub file: File,
}

impl Input {
    pub fn is_stdin(&self) -> bool {
        self.path == Path::new(STDIN)
    }

    pub fn name(&self) -> String {
        if self.is_stdin() {
            "<stdin>".to_owned()
        } else {
            self.path.strip_prefix(".").unwrap_or(&self.path).display().to_string()
        }
    }

    pub fn read(&self, report: &mut Report) -> Option<Source> {
        let source = Source::read_argument(&self.path);
        source.inspect_err(|error| report.error(&self.name(), None, &format!("cannot read it: {error}"))).ok()
    }

    pub fn is_in_chart(&self) -> bool {
        self.path
            .ancestors()
            .any(|folder| folder.ends_with("templates") && folder.with_file_name("Chart.yaml").is_file())
    }
}

pub fn or_stdin(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    ensure!(
        !paths.is_empty() || !std::io::stdin().is_terminal(),
        "name the files or folders to check, or pipe manifests in"
    );
    Ok(if paths.is_empty() { vec![STDIN.into()] } else { paths.to_vec() })
}

/// A file that is named counts whatever its extension. In a folder, what `.gitignore` names does not.
pub fn find(paths: &[PathBuf], report: &mut Report) -> Vec<Input> {
    let mut inputs = Vec::new();
    for root in paths {
        if root == Path::new(STDIN) || !root.is_dir() {
            inputs.push(Input { path: root.clone(), relative: root.file_name().unwrap_or_default().into() });
            continue;
        }
        let mut walk = WalkBuilder::new(root);
        walk.hidden(false)
            .require_git(false)
            .sort_by_file_name(Ord::cmp)
            .filter_entry(|entry| entry.file_name() != ".git");
        for entry in walk.build() {
            match entry.map(ignore::DirEntry::into_path) {
                Ok(path) if has_manifest_extension(&path) && (path.is_file() || !path.exists()) => {
                    inputs.push(Input { relative: path.strip_prefix(root).unwrap_or(&path).into(), path });
                }
                Ok(_) => {}
                Err(error) => report.error(&root.display().to_string(), None, &error.to_string()),
            }
        }
    }
    let mut seen = HashSet::new();
    inputs.retain(|input| seen.insert(input.path.canonicalize().unwrap_or_else(|_| input.path.clone())));
    inputs
}
