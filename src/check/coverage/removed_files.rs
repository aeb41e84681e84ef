//! Finds the removals among the changes to links, and to the files of tools that `check` does not run.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::other_tools::{is_ignore_file, is_kept_apart, language_of};
use super::removal::{UnseenRemoval, subject_named};
use crate::manifest::has_manifest_extension;
use crate::output::FileLocation;
use crate::render::outline::{charts_in, documents_of_template, objects_with_data, storage_in};
use crate::render::without_numbers;
use crate::repo::paths::{folder_of, shown};
use crate::repo::{Change, File, Tree};

/// The words with which a program in Jsonnet, CUE or KCL makes a PVC.
const PVC_WORDS: [&str; 2] = ["PersistentVolumeClaim", "persistentVolumeClaim.new"];
/// The words with which such a program makes anything else that may hold data.
const DATA_WORDS: [&str; 9] = [
    "Namespace",
    "namespace.new",
    "CustomResourceDefinition",
    "Application",
    "helm",
    "Helm",
    "storage",
    "Storage",
    "pvc",
];
/// A program that has one of these and no PVC makes dashboards or alerts.
const MONITORING_WORDS: [&str; 4] = [
    "grafonnet",
    "grafanaDashboards",
    "prometheusAlerts",
    "prometheusRules",
];
/// A file has moved if at least this share of its lines, in percent, is new in other files.
const MOVED_PERCENT: usize = 70;

/// `paths` are the changed links and files whose effect only some other tool knows.
pub fn find<'a>(change: &Change, paths: &[&Path]) -> Vec<UnseenRemoval<'a>> {
    let mut gained_lines = HashSet::new();
    let mut gained_contents = HashSet::new();
    for path in paths {
        gained_lines.extend(&lines_of(&change.after, path) - &lines_of(&change.before, path));
        gained_contents.extend(
            &contents_with_data(change, &change.after, path)
                - &contents_with_data(change, &change.before, path),
        );
    }

    let mut removals = Vec::new();
    for &path in paths {
        if is_kept_apart(if is_ignore_file(path) {
            folder_of(path)
        } else {
            path
        }) {
            continue;
        }
        let is_program = language_of(path).is_some_and(|language| !language.is_template);
        let what_happens = if change.before.link_target(path).is_some() {
            removal_of_link(change, path, paths)
        } else if is_ignore_file(path) {
            removal_by_ignoring(change, path)
        } else if is_program {
            removal_in_program(change, path, &gained_lines)
        } else {
            let lost = &contents_with_data(change, &change.before, path)
                - &contents_with_data(change, &change.after, path);
            let first_lost = lost.difference(&gained_contents).min();
            first_lost.map(|lost| format!("loses {lost}. What reads this file was not rendered"))
        };
        if let Some(what_happens) = what_happens {
            removals.push(UnseenRemoval {
                root: None,
                subject: subject_named("File", shown(path)),
                what_happens,
                location: FileLocation::start_of(change.after.display_name(path)),
            });
        }
    }
    removals
}

/// The file's lines that say something, without their indentation.
fn lines_of(tree: &Tree, path: &Path) -> HashSet<String> {
    let Ok(file) = tree.read(path) else {
        return HashSet::new();
    };
    String::from_utf8_lossy(&file.bytes)
        .lines()
        .filter(|line| line.contains(char::is_alphanumeric))
        .map(|line| line.trim().to_owned())
        .collect()
}

/// Describes each object of a template that may hold data, and each chart and block of Helm values that
/// other settings have.
fn contents_with_data(change: &Change, tree: &Tree, path: &Path) -> HashSet<String> {
    let Ok(file) = tree.read(path) else {
        return HashSet::new();
    };
    let objects = objects_with_data(&file).into_iter();
    let mut contents: HashSet<String> = objects.map(|object| object.description).collect();
    if !file.contains("apiVersion") {
        for values in documents_of_template(&file, &change.budget) {
            let charts = charts_in(&values).into_iter();
            contents.extend(charts.map(|name| format!("the chart {name}")));
            let blocks = storage_in(&values).into_iter();
            contents.extend(blocks.map(|block| format!("the Helm values for storage at {block}")));
        }
    }
    contents
}

fn removal_in_program(
    change: &Change,
    path: &Path,
    gained_lines: &HashSet<String>,
) -> Option<String> {
    let language = language_of(path)?.name;
    let earlier = change.before.read(path).ok()?;
    let earlier_lines = lines_of(&change.before, path);
    let later_lines = lines_of(&change.after, path);
    let lost: Vec<&String> = earlier_lines
        .difference(&later_lines)
        .filter(|line| !gained_lines.contains(*line))
        .collect();

    if !change.after.is_file(path) {
        let lines_elsewhere = earlier_lines.len() - lost.len();
        let has_moved = 100 * lines_elsewhere >= MOVED_PERCENT * earlier_lines.len()
            && !lost.iter().any(|line| makes_pvc(line));
        let what_happens = format!("is removed. check does not evaluate {language}");
        return (!has_moved && may_make_data(path, &earlier)).then_some(what_happens);
    }
    let brings_data = |line: &&String| {
        makes_pvc(line)
            || imported_file(change, path, line)
                .is_some_and(|(path, file)| may_make_data(&path, &file))
    };
    // A line that is only reworded is lost too, so the number of such lines must also fall.
    let has_fewer = later_lines.iter().filter(brings_data).count()
        < earlier_lines.iter().filter(brings_data).count();
    (has_fewer && lost.iter().any(brings_data)).then(|| {
        format!("loses a line that makes a PVC or imports what may hold data. check does not evaluate {language}")
    })
}

/// Whether the removal of this program can take an object with data away.
fn may_make_data(path: &Path, program: &File) -> bool {
    if has_pvc(program) {
        return true;
    }
    let has_any = |words: &[&str]| words.iter().any(|word| program.contains(word));
    if has_any(&MONITORING_WORDS) {
        return false;
    }
    // A library of Jsonnet has no effect but through its own text, and a program none but through that and its imports.
    // In CUE and KCL, any file can complete the others of its package.
    match path.extension().and_then(OsStr::to_str) {
        Some("libsonnet") => has_any(&DATA_WORDS),
        Some("jsonnet") => has_any(&DATA_WORDS) || program.contains("import"),
        _ => true,
    }
}

fn makes_pvc(line: &str) -> bool {
    PVC_WORDS.iter().any(|word| line.contains(word)) && !line.contains("fromPersistentVolumeClaim")
}

fn has_pvc(file: &File) -> bool {
    String::from_utf8_lossy(&file.bytes).lines().any(makes_pvc)
}

/// The earlier file that a line of Jsonnet imports, from beside the program or from a `lib` folder above it.
fn imported_file(change: &Change, program: &Path, line: &str) -> Option<(PathBuf, Arc<File>)> {
    let imported = line.split_once("import ")?.1.split(['"', '\'']).nth(1)?;
    let folder = folder_of(program);
    let libraries = folder.ancestors().map(|above| above.join("lib"));
    [folder.to_owned()]
        .into_iter()
        .chain(libraries)
        .find_map(|start| {
            let path = change.before.resolve(&start, imported).ok()?;
            let file = change.before.read(&path).ok()?;
            Some((path, file))
        })
}

/// Finds a file with data that the ignore file hides only after the change.
fn removal_by_ignoring(change: &Change, ignore_file: &Path) -> Option<String> {
    let earlier = patterns_in(&change.before, ignore_file)?;
    let later = patterns_in(&change.after, ignore_file)?;
    let folder = folder_of(ignore_file);
    let hidden = change.before.under(folder).find(|path| {
        let inside = path.strip_prefix(folder).unwrap_or(path);
        let is_ignored = |patterns: &Gitignore| {
            patterns
                .matched_path_or_any_parents(inside, false)
                .is_ignore()
        };
        is_ignored(&later)
            && !is_ignored(&earlier)
            && change.after.is_file(path)
            && may_give_data(change, path)
    })?;
    Some(format!(
        "now hides {}, which may hold data. That could not be rendered and compared",
        shown(hidden)
    ))
}

fn patterns_in(tree: &Tree, ignore_file: &Path) -> Option<Gitignore> {
    let mut builder = GitignoreBuilder::new("");
    if let Ok(file) = tree.read(ignore_file) {
        for line in String::from_utf8_lossy(&file.bytes).lines() {
            // Fleet allows a comment after a pattern, and takes `NAME/*` for a folder of that name at any depth.
            let pattern = line.split(" #").next().unwrap_or(line).trim();
            // A line that is not a valid pattern matches nothing.
            let _ = builder.add_line(None, pattern.trim_end_matches("/*"));
        }
    }
    builder.build().ok()
}

/// Whether the earlier file installs a chart, is a program, or has an object that may hold data.
fn may_give_data(change: &Change, path: &Path) -> bool {
    let installs_more =
        path.ends_with("fleet.yaml") || path.ends_with("Chart.yaml") || language_of(path).is_some();
    let has_data = |file: Arc<File>| !objects_with_data(&file).is_empty();
    installs_more || (has_manifest_extension(path) && change.before.read(path).is_ok_and(has_data))
}

fn removal_of_link(change: &Change, link: &Path, changed: &[&Path]) -> Option<String> {
    let top = Path::new("");
    let target = change.before.resolve(top, link).ok()?;
    let name_of =
        |path: &Path| without_numbers(&path.file_name().unwrap_or_default().to_string_lossy());
    let is_replaced = match change.after.link_target(link) {
        // The target may have moved, or have a new version in its name.
        Some(later_target) => name_of(later_target) == name_of(&target),
        None => change.after.is_file(link) || change.after.is_folder(link),
    };
    let has_moved = changed.iter().any(|other| {
        let is_new_link =
            change.after.link_target(other).is_some() && change.before.link_target(other).is_none();
        is_new_link
            && other.file_name() == link.file_name()
            && change.after.resolve(top, other).as_ref() == Ok(&target)
    });
    if is_replaced || has_moved {
        return None;
    }
    let mut files = change.before.under(&target).chain([target.as_path()]);
    let may_hold_data = files.any(|path| {
        may_give_data(change, path) || !contents_with_data(change, &change.before, path).is_empty()
    });
    may_hold_data.then(|| {
        format!(
            "no longer leads to {}. check does not know what follows it",
            shown(&target)
        )
    })
}
