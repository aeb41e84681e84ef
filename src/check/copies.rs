//! The plain files of the repository, before and after a change.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rayon::prelude::*;

use super::file::File;
use super::git::{self, Blob, BlobReader, Revision};
use super::inputs::{self, Exclusions, Input};
use super::layout::{KUSTOMIZATIONS, Layout, SYNC_VERSIONS, is_kustomization};
use super::report::Report;
use crate::manifest::{MAX_FILE_BYTES, Source, has_manifest_extension};

#[derive(Default)]
pub struct Files {
    /// Those that the command line names.
    pub named: Vec<File>,
    /// Others, to or from which an object may have moved, or which say how the named ones are synced.
    pub nearby: Vec<File>,
    pub layout: Layout,
}

impl Files {
    fn new(top: &Path, files: Vec<File>, nearby: Vec<File>) -> Self {
        Self { layout: Layout::of(top, files.iter().chain(&nearby)), named: files, nearby }
    }

    /// Files on the disk, of which no commit is known.
    pub fn of_files(arguments: &[Input], files: Vec<File>) -> Self {
        let first = arguments.first().map_or(Path::new("."), Input::folder);
        let nearby = read_nearby(&kustomizations_above(arguments), &files);
        Self::new(&git::top(first).unwrap_or_else(|_| first.to_owned()), files, nearby)
    }

    pub fn read(arguments: &[Input], exclusions: &Exclusions, report: &mut Report) -> Self {
        let read = |input| {
            let mut part = Report::default();
            (File::read(input, &mut part), part.found.errors)
        };
        let inputs = inputs::find(arguments, exclusions, report);
        let (files, errors): (Vec<_>, Vec<_>) = inputs.par_iter().map(read).unzip();
        report.found.errors.extend(errors.into_iter().flatten());
        Self::of_files(arguments, files.into_iter().flatten().collect())
    }

    pub fn all(&self) -> impl Iterator<Item = &File> {
        self.named.iter().chain(&self.nearby)
    }
}

/// The copy in a commit, and the one in the work tree, whose named files are read already.
pub fn around(
    revision: &Revision,
    blobs: &[Blob],
    arguments: &[Input],
    exclusions: &Exclusions,
    files: Vec<File>,
    report: &mut Report,
) -> Result<[Files; 2]> {
    let top = &revision.top;
    let others = [revision.changed_files()?, revision.files_that_mention(&SYNC_VERSIONS)?].concat();
    let mut others: HashSet<_> = others.iter().filter(|path| may_matter(path)).map(|path| top.join(path)).collect();
    others.extend(kustomizations_above(arguments));
    let named: HashMap<_, _> = arguments.iter().rev().map(|it| (&*it.real, it)).collect();

    let (mut reader, mut sources) = (BlobReader::start(top)?, Vec::new());
    for blob in blobs.iter().filter(|blob| !blob.is_link) {
        let real = top.join(&blob.path);
        let input = real.ancestors().find_map(|above| match (named.get(above)?, real.strip_prefix(above).ok()?) {
            (argument, _) if above == real => Some((*argument).clone()),
            (argument, relative) => has_manifest_extension(&real).then(|| argument.child(relative)),
        });
        let input = input.filter(|input| !exclusions.cover(input));
        if input.is_some() || others.contains(&real) {
            let read = (blob.size <= MAX_FILE_BYTES).then(|| reader.read(&blob.id)).transpose();
            let bytes = read.with_context(|| format!("cannot read {} in the base", blob.path.display()))?;
            sources.push((input.is_some(), input.unwrap_or_else(|| nearby_input(real)), bytes));
        }
    }
    let parse = |(is_named, input, bytes): (bool, Input, Option<Vec<u8>>)| {
        let (mut part, source) = (Report::default(), bytes.and_then(|bytes| Source::read_from(&*bytes).ok()));
        let is_text = source.is_some();
        let file = source.and_then(|source| File::parse(&input, source, &mut part));
        (is_named, file, !is_text || !part.found.errors.is_empty())
    };
    let (mut earlier, mut nearby) = (Vec::new(), Vec::new());
    for (is_named, file, is_broken) in sources.into_par_iter().map(parse).collect::<Vec<_>>() {
        // History cannot be mended, so a file that was broken then is counted, and is no error.
        report.summary.unreadable_in_base += usize::from(is_named && is_broken);
        if is_named { &mut earlier } else { &mut nearby }.extend(file);
    }
    let later_nearby = read_nearby(&others, &files);
    Ok([Files::new(top, earlier, nearby), Files::new(top, files, later_nearby)])
}

fn may_matter(path: &Path) -> bool {
    has_manifest_extension(path) || is_kustomization(path)
}

/// They may list what is named as a patch.
fn kustomizations_above(arguments: &[Input]) -> HashSet<PathBuf> {
    let paths = arguments.iter().filter(|argument| !argument.is_stdin());
    let folders: HashSet<_> = paths.flat_map(|argument| argument.real.ancestors()).collect();
    folders.into_iter().flat_map(|folder| KUSTOMIZATIONS.map(|name| folder.join(name))).collect()
}

fn read_nearby(paths: &HashSet<PathBuf>, named: &[File]) -> Vec<File> {
    let named: HashSet<_> = named.iter().map(|file| &file.input.real).collect();
    let is_file = |path: &Path| path.symlink_metadata().is_ok_and(|about| about.is_file());
    let mut paths: Vec<_> = paths.iter().filter(|path| !named.contains(path) && is_file(path)).collect();
    paths.sort();
    paths.into_par_iter().filter_map(|path| File::read(&nearby_input(path.clone()), &mut Report::default())).collect()
}

fn nearby_input(real: PathBuf) -> Input {
    Input { path: real.clone(), real, argument: 0, relative: PathBuf::new() }
}
