//! Turns the paths on the command line into files.

use std::collections::HashSet;
use std::io::IsTerminal;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use ignore::WalkBuilder;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::report::Report;
use crate::manifest::has_manifest_extension;

const STDIN: &str = "-";
pub const STDIN_NAME: &str = "<stdin>";

/// Where a file is, or where it would be if the base were checked out.
#[derive(Clone)]
pub struct Input {
    /// As it was named or found.
    pub path: PathBuf,
    /// Absolute, and through any symlinks.
    pub real: PathBuf,
    /// Which of the paths on the command line led to it.
    pub argument: usize,
    /// Its place under that path, which is empty if the file itself was named.
    pub relative: PathBuf,
}

impl Input {
    pub fn named(path: &Path, argument: usize) -> Self {
        Self { path: path.to_owned(), real: resolved(path), argument, relative: PathBuf::new() }
    }

    /// A file in this folder.
    pub fn child(&self, relative: &Path) -> Self {
        let (path, real) = (self.path.join(relative), self.real.join(relative));
        Self { path, real, argument: self.argument, relative: relative.to_owned() }
    }

    /// Itself, or else the nearest folder above it that exists.
    pub fn folder(&self) -> &Path {
        self.real.ancestors().find(|path| path.is_dir()).unwrap_or(&self.real)
    }

    pub fn is_stdin(&self) -> bool {
        self.path == Path::new(STDIN)
    }

    /// Whether the command line names this very file.
    pub fn is_named(&self) -> bool {
        self.relative.as_os_str().is_empty()
    }

    pub fn name(&self) -> String {
        let short = self.path.strip_prefix(".").ok().filter(|short| !short.as_os_str().is_empty());
        if self.is_stdin() { STDIN_NAME.to_owned() } else { short.unwrap_or(&self.path).display().to_string() }
    }
}

pub fn or_stdin(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    ensure!(
        !paths.is_empty() || !std::io::stdin().is_terminal(),
        "name the files or folders to check, or pipe manifests in"
    );
    Ok(if paths.is_empty() { vec![STDIN.into()] } else { paths.to_vec() })
}

/// The canonical form of as much of the path as exists, and then the rest.
pub fn resolved(path: &Path) -> PathBuf {
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let resolve = |start: &Path| Some(joined(&start.canonicalize().ok()?, absolute.strip_prefix(start).ok()?));
    absolute.ancestors().find_map(resolve).unwrap_or_else(|| absolute.clone())
}

/// Follows `.` and `..` without asking the file system.
pub fn joined(folder: &Path, relative: &Path) -> PathBuf {
    relative.components().fold(folder.to_owned(), |mut path, component| {
        match component {
            Component::ParentDir => _ = path.pop(),
            Component::Normal(name) => path.push(name),
            _ => {}
        }
        path
    })
}

/// The patterns of `--exclude`, which are read as lines of a `.gitignore`.
#[derive(Clone)]
pub struct Exclusions {
    patterns: Gitignore,
    working_directory: PathBuf,
}

impl Exclusions {
    pub fn new(patterns: &[String]) -> Result<Self> {
        let mut builder = GitignoreBuilder::new("");
        for pattern in patterns {
            // A shell completes a path with the dot, which Git would take for a name.
            let line = pattern.strip_prefix("./").map_or_else(|| pattern.clone(), |rest| format!("/{rest}"));
            builder.add_line(None, &line).with_context(|| format!("--exclude {pattern} is no glob"))?;
        }
        Ok(Self { patterns: builder.build()?, working_directory: resolved(Path::new(".")) })
    }

    /// A pattern counts from the working directory, and from the folder that was named.
    pub fn cover(&self, input: &Input) -> bool {
        let matches = |path: &Path| {
            let mut steps = path.ancestors().filter(|step| !step.as_os_str().is_empty());
            let nearest = steps
                .find_map(|step| Some(self.patterns.matched(step, step != path)).filter(|verdict| !verdict.is_none()));
            nearest.is_some_and(|verdict| verdict.is_ignore())
        };
        !self.patterns.is_empty()
            && !input.is_stdin()
            && (matches(input.real.strip_prefix(&self.working_directory).unwrap_or(&input.path))
                || matches(&input.relative))
    }
}

/// A file that is named counts whatever its extension. In a folder, what `.gitignore` names does not.
pub fn find(arguments: &[Input], exclusions: &Exclusions, report: &mut Report) -> Vec<Input> {
    let mut inputs = Vec::new();
    for argument in arguments {
        if argument.is_stdin() || !argument.path.is_dir() {
            inputs.push(argument.clone());
        } else {
            walk(argument, &mut inputs, report);
        }
    }
    let mut seen = HashSet::new();
    inputs.retain(|input| !exclusions.cover(input) && seen.insert(input.real.clone().into_os_string()));
    inputs
}

fn walk(folder: &Input, inputs: &mut Vec<Input>, report: &mut Report) {
    let mut walk = WalkBuilder::new(&folder.path);
    walk.hidden(false).require_git(false).sort_by_file_name(Ord::cmp).filter_entry(|entry| entry.file_name() != ".git");
    for entry in walk.build() {
        match entry {
            Ok(entry) if has_manifest_extension(entry.path()) => {
                let path = entry.path();
                let input = folder.child(path.strip_prefix(&folder.path).unwrap_or(path));
                if entry.file_type().is_some_and(|kind| kind.is_file()) {
                    inputs.push(input);
                } else if path.is_file() || !path.exists() {
                    inputs.push(Input { real: resolved(path), ..input });
                }
            }
            Ok(_) => {}
            Err(error) => report.error(&folder.name(), None, &error.to_string()),
        }
    }
}
