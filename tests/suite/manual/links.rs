//! Checks that every relative link in the manual leads to a file, and every anchor to a heading.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::repository;

/// The folders whose Markdown files belong to the manual.
const FOLDERS: [&str; 4] = [".", "docs", "certs", "tests/scenarios"];

fn pages() -> Vec<PathBuf> {
    FOLDERS
        .iter()
        .flat_map(|folder| fs::read_dir(repository(folder)).unwrap())
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "md"))
        .collect()
}

/// The text of a page without its code blocks, in which nothing is a link or a heading.
fn prose(page: &Path) -> String {
    let code_block = Regex::new(r"(?ms)^ *```.*?^ *```$").unwrap();
    let text = fs::read_to_string(page).unwrap();
    code_block.replace_all(&text, "").into_owned()
}

/// The anchor that GitHub gives a heading.
fn anchor_of(heading: &str) -> String {
    let is_kept = |character: &char| character.is_alphanumeric() || " -_".contains(*character);
    let kept: String = heading.chars().filter(is_kept).collect();
    kept.trim().to_lowercase().replace(' ', "-")
}

fn has_anchor(page: &Path, anchor: &str) -> bool {
    let text = prose(page);
    let mut headings = text.lines().filter(|line| line.starts_with('#'));
    headings.any(|heading| anchor_of(heading) == anchor)
}

/// Whether `target`, as it is written in a link on `page`, exists.
fn resolves(page: &Path, target: &str) -> bool {
    let (file, anchor) = target.split_once('#').unwrap_or((target, ""));
    let linked = match file {
        "" => page.to_owned(),
        _ => page.parent().unwrap().join(file),
    };
    linked.exists() && (anchor.is_empty() || has_anchor(&linked, anchor))
}

#[test]
fn every_relative_link_resolves() {
    let relative_link = Regex::new(r"\]\(([^):\s]+)\)").unwrap();
    let mut link_count = 0;
    let mut broken = Vec::new();
    for page in pages() {
        for link in relative_link.captures_iter(&prose(&page)) {
            link_count += 1;
            if !resolves(&page, &link[1]) {
                broken.push(format!("{}: {}", page.display(), &link[1]));
            }
        }
    }
    assert!(link_count > 0, "no link was found");
    assert!(broken.is_empty(), "broken links:\n{}", broken.join("\n"));
}

#[test]
fn a_missing_file_or_heading_does_not_resolve() {
    let readme = repository("README.md");
    assert!(resolves(&readme, "docs/tutorial.md#1-start-the-cluster"));
    assert!(!resolves(&readme, "docs/tutorial.md#no-such-heading"));
    assert!(!resolves(&readme, "docs/no-such-page.md"));
}
