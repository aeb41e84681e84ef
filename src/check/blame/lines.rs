//! Picks the changed line of one file that best fits the clues to a finding, for the `blame` module.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use similar::{DiffTag, TextDiff};

use super::clues::Clues;
use crate::manifest::Source;
use crate::object::text::printable;
use crate::output::{Excerpt, FileLocation};
use crate::repo::{Change, File, Tree};

// A line's score is the sum of these. A comment or a blank line scores nothing.
const CHANGED_LINE_SCORE: usize = 2;
const HAS_WORD_SCORE: usize = 8;
const HAS_KEY_SCORE: usize = 4;
/// An added line wins over the removed line that it replaces, since the added line is still in the file.
const ADDED_LINE_SCORE: usize = 1;

const DIFF_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_EXCERPT_BYTES: usize = 160;

pub struct ScoredLocation {
    pub score: usize,
    pub location: FileLocation,
}

struct ScoredLine {
    score: usize,
    /// The index of the line to point at, in the later file if there is one.
    index: usize,
}

/// Returns the changed line with the highest score. On a tie, the first line wins.
pub fn likeliest_line(change: &Change, path: &Path, clues: &Clues) -> Option<ScoredLocation> {
    let old_text = read_text(&change.before, path);
    let new_text = read_text(&change.after, path);
    let old_lines: Vec<&str> = old_text.as_deref().unwrap_or_default().lines().collect();
    let new_lines: Vec<&str> = new_text.as_deref().unwrap_or_default().lines().collect();

    let (tree, shown_lines, scored_lines) = if new_text.is_some() {
        (
            &change.after,
            &new_lines,
            score_edited_file(&old_lines, &new_lines, clues),
        )
    } else {
        (
            &change.before,
            &old_lines,
            score_deleted_file(&old_lines, clues),
        )
    };
    let best = scored_lines
        .into_iter()
        .rev()
        .max_by_key(|line| line.score)?;

    let line = shown_lines.get(best.index).copied().unwrap_or_default();
    let indentation = line
        .chars()
        .take_while(|character| character.is_whitespace())
        .count();
    let mut location = FileLocation {
        file: tree.display_name(path),
        line: best.index + 1,
        column: indentation + 1,
        excerpt: None,
    };
    // Quote the line only if it sets a value that the finding already shows. Any other line may contain a password.
    if sets_added_word(line, clues) && !tree.read(path).is_ok_and(|file| file.may_hold_secret()) {
        location.excerpt = Some(Excerpt {
            before: " ".repeat(indentation),
            after: printable(line.trim(), MAX_EXCERPT_BYTES).into_owned(),
        });
    }
    Some(ScoredLocation {
        score: best.score,
        location,
    })
}

fn read_text(tree: &Tree, path: &Path) -> Option<String> {
    let file = tree.read(path).ok()?;
    let source = Source::decode(&file.bytes).ok()?;
    Some(source.text)
}

fn score_deleted_file(old_lines: &[&str], clues: &Clues) -> Vec<ScoredLine> {
    let mut scored = Vec::new();
    for (index, line) in old_lines.iter().enumerate() {
        let score = score_line(line, LineChange::Removed, clues);
        scored.push(ScoredLine { score, index });
    }
    scored
}

fn score_edited_file(old_lines: &[&str], new_lines: &[&str], clues: &Clues) -> Vec<ScoredLine> {
    let diff = TextDiff::configure()
        .timeout(DIFF_TIMEOUT)
        .diff_slices(old_lines, new_lines);
    let last_index = new_lines.len().saturating_sub(1);
    let mut scored = Vec::new();
    for hunk in diff.ops() {
        if hunk.tag() == DiffTag::Equal {
            continue;
        }
        let added = hunk.new_range();
        for (offset, line) in old_lines[hunk.old_range()].iter().enumerate() {
            // A removed line is shown at the line that has taken its place, or else at the next line.
            let offset_in_added = offset.min(added.len().saturating_sub(1));
            let index = last_index.min(added.start + offset_in_added);
            let score = score_line(line, LineChange::Removed, clues);
            scored.push(ScoredLine { score, index });
        }
        for index in added {
            let score = score_line(new_lines[index], LineChange::Added, clues);
            scored.push(ScoredLine { score, index });
        }
    }
    scored
}

#[derive(Clone, Copy)]
enum LineChange {
    Added,
    Removed,
}

fn score_line(line: &str, change: LineChange, clues: &Clues) -> usize {
    let content = line.trim();
    if content.is_empty() || content.starts_with('#') {
        return 0;
    }
    let (mut score, words) = match change {
        LineChange::Added => (CHANGED_LINE_SCORE + ADDED_LINE_SCORE, &clues.added_words),
        LineChange::Removed => (CHANGED_LINE_SCORE, &clues.removed_words),
    };
    let line = File::new(line);
    if mentions_any(&line, words) {
        score += HAS_WORD_SCORE;
    }
    if mentions_any(&line, &clues.keys) {
        score += HAS_KEY_SCORE;
    }
    score
}

fn mentions_any(text: &File, words: &BTreeSet<String>) -> bool {
    words
        .iter()
        .any(|word| !word.is_empty() && text.mentions(word))
}

/// Whether the line has the form `key: value`, with a value that the change adds to the object.
fn sets_added_word(line: &str, clues: &Clues) -> bool {
    let Some((_, value)) = line.split_once(": ") else {
        return false;
    };
    let unquoted = value.trim().trim_matches(['"', '\'']);
    clues.added_words.contains(unquoted)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values_file(text: &str) -> Tree {
        Tree::of(&[("values.yaml", text)])
    }

    #[test]
    fn the_line_with_the_value_outranks_the_line_with_the_key_and_any_other() {
        let earlier = "# a\nsize: 1\nclass: a\ntier: quick";
        let clues = Clues {
            removed_words: ["quick".to_owned()].into(),
            added_words: ["slow".to_owned()].into(),
            keys: ["class".to_owned()].into(),
        };
        for (later, line, is_quoted) in [
            ("# slow\nsize: 2\nclass: b\ntier: slow", 4, true),
            ("# a\nsize: 2\nclass: b\ntier: quick", 3, false),
            ("# slow\nsize: 2\nclass: a\ntier: quick", 2, false),
        ] {
            let change = Change::between(values_file(earlier), values_file(later));
            let found = likeliest_line(&change, Path::new("values.yaml"), &clues).unwrap();
            assert_eq!(found.location.line, line, "{later}");
            assert_eq!(found.location.excerpt.is_some(), is_quoted, "{later}");
        }
    }
}
