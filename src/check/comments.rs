//! Reads the YAML comments that suppress a finding. The `lint` and `answers` modules apply them.
//!
//! ```yaml
//! # gitops-guard: ignore uid, cluster-ip -- the reason
//! # gitops-guard: accept-deletion PersistentVolumeClaim shop/cache -- the reason
//! ```

use std::ops::Range;

use crate::manifest::{ManifestFile, Position};
use crate::model::Rule;
use crate::object::text::printable;
use crate::rules::data::DATA_DELETION;
use crate::rules::manifests::UNSEEN_REMOVAL;

/// The prefix of every comment that is addressed to gitops-guard.
pub const PREFIX: &str = "gitops-guard:";

const MAX_REASON_BYTES: usize = 300;

/// The guard's comments in one file.
#[derive(Default)]
pub struct Comments {
    ignores: Vec<Ignore>,
    pub acceptances: Vec<Acceptance>,
    pub mistakes: Vec<Mistake>,
}

/// An `ignore` comment.
struct Ignore {
    rules: Vec<&'static str>,
    reason: String,
    /// Where the comment starts in the file, in bytes.
    offset: usize,
    covered_lines: Range<usize>,
}

/// An `accept-deletion` comment.
pub struct Acceptance {
    /// The object's kind and name, as a finding shows them.
    pub object: String,
    pub reason: String,
    pub position: Position,
}

/// A comment that is meant for the guard, but is malformed and so has no effect.
pub struct Mistake {
    pub position: Position,
    pub message: String,
}

/// Returns the comment that accepts the deletion of this object, with a placeholder for the reason.
pub fn acceptance_template(object: &str) -> String {
    format!("# {PREFIX} accept-deletion {object} -- REASON")
}

/// Whether the findings of this rule are answered by `accept-deletion`, and not by `ignore`.
pub fn is_about_deletion(rule: &Rule) -> bool {
    *rule == DATA_DELETION || *rule == UNSEEN_REMOVAL
}

impl Comments {
    pub fn of(file: &ManifestFile) -> Self {
        let mut comments = Self::default();
        if !file.source.text.contains(PREFIX) {
            return comments;
        }
        for comment in file.yaml_comments() {
            let Some(text) = comment.text.trim().strip_prefix(PREFIX) else {
                continue;
            };
            let position = file.position_of(comment.offset);
            if let Err(message) = comments.add(text, comment.offset, position) {
                comments.mistakes.push(Mistake { position, message });
            }
        }
        set_covered_lines(&file.source.text, &mut comments.ignores);
        comments
    }

    /// Returns the comment's reason, if a comment ignores this rule on this line.
    pub fn reason_to_ignore(&self, rule: &str, line: usize) -> Option<&str> {
        let ignore = self
            .ignores
            .iter()
            .find(|ignore| ignore.covered_lines.contains(&line) && ignore.rules.contains(&rule))?;
        Some(&ignore.reason)
    }

    /// Adds the comment that has `text` after the prefix, or says what is wrong with it.
    fn add(&mut self, text: &str, offset: usize, position: Position) -> Result<(), String> {
        let (request, reason) = text.split_once(" --").unwrap_or((text, ""));
        let words: Vec<&str> = request
            .split([' ', '\t', ','])
            .filter(|word| !word.is_empty())
            .collect();
        let reason = printable(reason.trim(), MAX_REASON_BYTES).into_owned();
        // "REASON" is the placeholder in the comment that a finding offers for pasting.
        let has_reason = !reason.is_empty() && reason != "REASON";

        match words[..] {
            ["ignore", ref names @ ..] if has_reason && !names.is_empty() => {
                let mut rules = Vec::new();
                for name in names {
                    rules.push(ignorable_rule(name)?);
                }
                self.ignores.push(Ignore {
                    rules,
                    reason,
                    offset,
                    covered_lines: 0..0,
                });
                Ok(())
            }
            ["ignore", ..] => Err(format!(
                "this comment needs a rule and a reason: # {PREFIX} ignore RULE -- REASON"
            )),
            ["accept-deletion", kind, _, ..] if has_reason => {
                // The name is all the rest, since that of a file may have spaces and commas.
                let (_, object) = request.split_once("accept-deletion").unwrap_or_default();
                let (_, name) = object.split_once(kind).unwrap_or_default();
                self.acceptances.push(Acceptance {
                    object: format!("{kind} {}", name.trim_matches([' ', '\t', ','])),
                    reason,
                    position,
                });
                Ok(())
            }
            ["accept-deletion", _, _, ..] if reason == "REASON" => Err(
                "this comment still says REASON; write there why the object may be deleted"
                    .to_owned(),
            ),
            ["accept-deletion", ..] => Err(format!(
                "this comment needs an object and a reason: {}",
                acceptance_template("KIND NAME")
            )),
            // Ordinary prose can start with the guard's name too.
            _ => Ok(()),
        }
    }
}

/// Returns the id of the rule with this name, or says why `ignore` does not accept the name.
fn ignorable_rule(name: &str) -> Result<&'static str, String> {
    if crate::rules::of_check().any(|rule| rule.id == name && is_about_deletion(rule)) {
        let template = acceptance_template("KIND NAME");
        return Err(format!("a deletion is accepted by name: {template}"));
    }
    let ids: Vec<&str> = crate::rules::of_check()
        .filter(|rule| !is_about_deletion(rule))
        .map(|rule| rule.id)
        .collect();
    match ids.iter().find(|id| **id == name) {
        Some(id) => Ok(id),
        None => Err(format!(
            "no rule is called {}; there are {}",
            printable(name, 64),
            ids.join(", ")
        )),
    }
}

/// The depth of a whole YAML document. Every line is deeper.
const DOCUMENT_DEPTH: usize = 0;

/// An `ignore` comment whose last line has not been reached yet.
struct OpenIgnore {
    index: usize,
    /// The comment covers the lines that follow for as long as they are deeper than this.
    depth: usize,
}

/// Works out which lines each comment covers: the line that it is on or above, and all that is nested under that.
/// Above a document's first line, a comment covers the whole document. `ignores` is in the order of the file.
fn set_covered_lines(text: &str, ignores: &mut [Ignore]) {
    let mut open: Vec<OpenIgnore> = Vec::new();
    let mut next_to_open = 0;
    let mut line_end = 0;
    let mut is_first_of_document = true;

    for (index, line) in text.split_inclusive('\n').enumerate() {
        let line_number = index + 1;
        let line_start = line_end;
        line_end += line.len();
        let Some(depth) = nesting_depth(line) else {
            continue;
        };

        while let Some(ended) = open.pop_if(|ignore| depth <= ignore.depth) {
            ignores[ended.index].covered_lines.end = line_number;
        }
        if depth == DOCUMENT_DEPTH {
            is_first_of_document = true;
            continue;
        }

        while let Some(ignore) = ignores.get_mut(next_to_open)
            && ignore.offset < line_end
        {
            let is_above_document = is_first_of_document && ignore.offset < line_start;
            ignore.covered_lines = line_number..usize::MAX;
            open.push(OpenIgnore {
                index: next_to_open,
                depth: if is_above_document {
                    DOCUMENT_DEPTH
                } else {
                    depth
                },
            });
            next_to_open += 1;
        }
        is_first_of_document = false;
    }
}

/// Returns a number that is greater for a line that is nested deeper, or `None` for a blank line or a comment.
fn nesting_depth(line: &str) -> Option<usize> {
    let content = line.trim_start();
    if content.is_empty() || content.starts_with('#') {
        return None;
    }
    if line.starts_with("---") {
        return Some(DOCUMENT_DEPTH);
    }
    // YAML lets a list item have the same indentation as its key, so a dash counts as half a column.
    let indentation = line.len() - content.len();
    let dash = usize::from(content.starts_with('-'));
    Some(DOCUMENT_DEPTH + 1 + 2 * indentation + dash)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::{Contents, Source};

    /// Reads `text`, in which each `@` stands for a comment that ignores the rule `uid`.
    fn comments(text: &str) -> Comments {
        let text = text.replace('@', "# gitops-guard: ignore uid -- why");
        let Contents::Parsed(file) = Contents::of(Source::from(text.clone())) else {
            panic!("cannot parse {text}")
        };
        Comments::of(&file)
    }

    #[test]
    fn a_comment_covers_its_line_and_what_is_nested_there() {
        for (text, expected) in [
            ("a: 1 @\nb: 2", &[1][..]),
            ("a: 1\n@\n# more\nb:\n- c: 1\n  d: 2\ne: 3", &[4, 5, 6]),
            ("a:\n- b: 1 @\n  c: 2\n- d: 3", &[2, 3]),
            ("a: 1\n---\n@\nb: 2\nc: 3\n---\nd: 4", &[4, 5]),
            ("@\r\n---\r\nb: 2\r\nc: 3", &[3, 4]),
            ("a: |\n  @\nb: '@'", &[]),
        ] {
            let comments = comments(text);
            let covered: Vec<usize> = (1..=text.lines().count())
                .filter(|line| comments.reason_to_ignore("uid", *line) == Some("why"))
                .collect();
            assert_eq!(covered, expected, "{text}");
            assert!((1..9).all(|line| comments.reason_to_ignore("claim-ref", line).is_none()));
        }
    }

    #[test]
    fn the_name_of_a_removed_file_may_have_spaces() {
        let text = format!("a: 1 # {PREFIX} accept-deletion File  old apps/a,b.yaml -- why");
        let acceptances = comments(&text).acceptances;
        assert_eq!(acceptances[0].object, "File old apps/a,b.yaml");
    }

    #[test]
    fn a_comment_that_would_do_nothing_is_a_mistake() {
        for (comment, expected) in [
            ("ignore uid", "needs a rule and a reason"),
            ("ignore -- why", "needs a rule and a reason"),
            (
                "ignore uids -- why",
                "no rule is called uids; there are resource-version, uid",
            ),
            ("ignore data-deletion -- why", "accepted by name"),
            ("ignore unseen-removal -- why", "accepted by name"),
            ("accept-deletion Namespace a -- REASON", "still says REASON"),
            (
                "accept-deletion Namespace a",
                "needs an object and a reason",
            ),
        ] {
            let mistakes = comments(&format!("a: 1 # {PREFIX} {comment}")).mistakes;
            let message = &mistakes[0].message;
            assert!(message.contains(expected), "{message}");
        }
        let prose = comments("# gitops-guard: the webhook's own values\na: 1");
        assert!(prose.mistakes.is_empty());
    }
}
