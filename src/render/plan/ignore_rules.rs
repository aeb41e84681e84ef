//! The files that source-controller leaves out of an artifact, by `.sourceignore` and the source's `spec.ignore`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::artifact::Artifact;
use super::paths::top;
use super::planner::Planner;
use crate::render::failure::Failure;
use crate::repo::Tree;
use crate::repo::paths::folder_of;

pub const IGNORE_FILE: &str = ".sourceignore";

/// The YAML files that source-controller leaves out of an artifact, unless the source has a `spec.ignore`.
const IGNORED_BY_DEFAULT: &str = ".github/\n.circleci/\n.travis.yml\n.gitlab-ci.yml\nappveyor.yml\n.drone.yml\ncloudbuild.yaml\n\
    codeship-services.yml\ncodeship-steps.yml\n.goreleaser.yml\n.sops.yaml\n.flux.yaml";

/// The lists of what is left out of an artifact. A later list overrides an earlier one.
pub struct IgnoreRules(Vec<IgnoreList>);

struct IgnoreList {
    /// The folder to which the patterns are relative.
    folder: PathBuf,
    patterns: Gitignore,
}

impl IgnoreRules {
    /// Reads the lists that apply to the files below `folder`.
    pub fn read(
        planner: &mut Planner,
        artifact: &Artifact,
        folder: &Path,
    ) -> Result<Self, Failure> {
        let mut rules = Self(Vec::new());
        if artifact.ignore.is_none() {
            rules.add(top(), IGNORED_BY_DEFAULT);
        }
        for path in ignore_files(&artifact.tree, folder) {
            let file = planner.read(&artifact.tree, &path)?;
            rules.add(folder_of(&path), &String::from_utf8_lossy(&file.bytes));
        }
        if let Some(lines) = &artifact.ignore {
            rules.add(top(), lines);
        }
        Ok(rules)
    }

    fn add(&mut self, folder: &Path, lines: &str) {
        let mut builder = GitignoreBuilder::new("");
        for line in lines.lines() {
            // A line that is not a valid pattern matches nothing.
            let _ = builder.add_line(None, line);
        }
        if let Ok(patterns) = builder.build() {
            self.0.push(IgnoreList {
                folder: folder.to_owned(),
                patterns,
            });
        }
    }

    pub fn ignores(&self, file: &Path) -> bool {
        for list in self.0.iter().rev() {
            let Ok(relative_path) = file.strip_prefix(&list.folder) else {
                continue;
            };
            let is_folder = false;
            let matched = list
                .patterns
                .matched_path_or_any_parents(relative_path, is_folder);
            if !matched.is_none() {
                return matched.is_ignore();
            }
        }
        false
    }
}

/// The `.sourceignore` files in `folder`, above it and below it.
fn ignore_files(tree: &Tree, folder: &Path) -> BTreeSet<PathBuf> {
    let above = folder.ancestors().map(|above| above.join(IGNORE_FILE));
    let below = tree
        .under(folder)
        .filter(|path| path.ends_with(IGNORE_FILE))
        .map(Path::to_owned);
    above
        .chain(below)
        .filter(|path| tree.is_file(path))
        .collect()
}
