//! The patterns of `check --exclude`, which are read as the lines of a `.gitignore`. `Change` applies them.

use std::path::Path;

use anyhow::{Context, Result};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

pub(super) struct Exclusions(Gitignore);

impl Exclusions {
    pub fn none() -> Self {
        Self(Gitignore::empty())
    }

    pub fn parse(patterns: &[String]) -> Result<Self> {
        let mut builder = GitignoreBuilder::new("");
        for pattern in patterns {
            // A shell completes a path as `./name`, where Git would read the dot as the name of a folder.
            let line = match pattern.strip_prefix("./") {
                Some(rest) => format!("/{rest}"),
                None => pattern.clone(),
            };
            builder
                .add_line(None, &line)
                .with_context(|| format!("--exclude {pattern} is no glob"))?;
        }
        Ok(Self(builder.build()?))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a file is excluded. The nearest match decides: on the file itself, or else on a folder above it.
    pub fn cover(&self, file: &Path) -> bool {
        for candidate in file.ancestors() {
            if candidate.as_os_str().is_empty() {
                break;
            }
            let is_folder = candidate != file;
            let matched = self.0.matched(candidate, is_folder);
            if !matched.is_none() {
                return matched.is_ignore();
            }
        }
        false
    }
}
