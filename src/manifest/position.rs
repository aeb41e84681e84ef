//! Turns a byte offset in a file into what a report shows: a line and a column, and an excerpt of that line.

use crate::object::text::printable;

/// An excerpt shows about this many characters on each side of its offset.
const EXCERPT_WIDTH: usize = 80;
/// A line with one of these words may hold a credential, whatever the kind of its object.
const CREDENTIAL_WORDS: [&str; 3] = ["password", "secret", "token"];

/// A place in a file. Both parts count from 1, and the column counts characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

/// The part of a source line that is safe to print, split at the column of a finding.
#[derive(Clone, Debug)]
pub struct Excerpt {
    pub before: String,
    pub after: String,
}

/// The offset at which each line of a text starts. A line ends with LF, CRLF or a lone CR.
pub(super) struct LineStarts(Vec<usize>);

impl LineStarts {
    pub fn of(text: &str) -> Self {
        let mut starts = vec![0];
        for (offset, _) in text.match_indices(['\n', '\r']) {
            if !text[offset..].starts_with("\r\n") {
                starts.push(offset + 1);
            }
        }
        Self(starts)
    }

    pub fn position(&self, text: &str, offset: usize) -> Position {
        let line = self.0.partition_point(|start| *start <= offset);
        let line_start = self.0[line - 1];
        let before = text.get(line_start..offset).unwrap_or_default();
        Position {
            line,
            column: before.chars().count() + 1,
        }
    }
}

/// The line around an offset, truncated to a width. It may still contain secrets.
pub(super) struct SourceLine<'a> {
    before: &'a str,
    after: &'a str,
}

impl<'a> SourceLine<'a> {
    pub fn around(text: &'a str, offset: usize) -> Self {
        let start = text.ceil_char_boundary(offset.saturating_sub(EXCERPT_WIDTH));
        let end = text.floor_char_boundary(offset + 2 * EXCERPT_WIDTH);
        let mut lines_before = text[start..offset].rsplit(['\n', '\r']);
        let mut lines_after = text[offset..end].split(['\n', '\r']);
        Self {
            before: lines_before.next().unwrap_or_default(),
            after: lines_after.next().unwrap_or_default(),
        }
    }

    pub fn may_hold_credential(&self) -> bool {
        let line = format!("{}{}", self.before, self.after).to_lowercase();
        CREDENTIAL_WORDS.iter().any(|word| line.contains(word))
    }

    pub fn in_full(&self) -> Excerpt {
        Excerpt {
            before: fit_to_print(self.before),
            after: fit_to_print(self.after),
        }
    }

    /// Shows the key at the offset and hides the rest, apart from a resourceVersion or uid that stands alone.
    pub fn key_only(&self) -> Excerpt {
        let (key, value) = self.after.split_once(':').unwrap_or_default();
        let value_ends_line = !value.contains([',', '#', '}']);
        let after = if matches!(key, "resourceVersion" | "uid") && value_ends_line {
            fit_to_print(self.after)
        } else {
            fit_to_print(&format!("{key}: ..."))
        };
        Excerpt {
            before: " ".repeat(self.before.chars().count()),
            after,
        }
    }
}

fn fit_to_print(text: &str) -> String {
    printable(&text.replace('\t', " "), EXCERPT_WIDTH).into_owned()
}
