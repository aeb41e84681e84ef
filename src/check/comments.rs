//! The comments with which an author answers a finding.
//!
//! ```yaml
//! # gitops-guard: ignore uid, cluster-ip -- the reason
//! # gitops-guard: accept-deletion PersistentVolumeClaim shop/cache -- the reason
//! ```

use std::ops::Range;

use crate::manifest::ManifestFile;
use crate::object::text::printable;
use crate::rules::data::DATA_DELETION;

pub const MARK: &str = "gitops-guard:";

#[derive(Default)]
pub struct Comments {
    ignores: Vec<Ignore>,
    pub acceptances: Vec<Acceptance>,
    /// Each with its line and column.
    pub mistakes: Vec<((usize, usize), String)>,
}

struct Ignore {
    rules: Vec<&'static str>,
    reason: String,
    offset: usize,
    lines: Range<usize>,
}

pub struct Acceptance {
    /// As a finding names it.
    pub object: String,
    pub reason: String,
    pub position: (usize, usize),
}

/// The comment that accepts the deletion of this object, less its reason.
pub fn acceptance_of(object: &str) -> String {
    format!("# {MARK} accept-deletion {object} -- REASON")
}

impl Comments {
    pub fn of(file: &ManifestFile) -> Self {
        let mut comments = Self::default();
        if file.source.text.contains(MARK) {
            for (offset, text) in file.comments() {
                if let Some(Err(mistake)) = text
                    .trim()
                    .strip_prefix(MARK)
                    .map(|words| comments.add(offset, file.position(offset), words))
                {
                    comments.mistakes.push((file.position(offset), mistake));
                }
            }
            measure_reach(&file.source.text, &mut comments.ignores);
        }
        comments
    }

    pub fn reason_to_ignore(&self, rule: &str, line: usize) -> Option<&str> {
        let applies =
            |ignore: &&Ignore| ignore.lines.contains(&line) && ignore.rules.contains(&rule);
        self.ignores
            .iter()
            .find(applies)
            .map(|ignore| &*ignore.reason)
    }

    fn add(&mut self, offset: usize, position: (usize, usize), text: &str) -> Result<(), String> {
        let (request, reason) = text.split_once(" --").unwrap_or((text, ""));
        let words: Vec<_> = request
            .split([' ', '\t', ','])
            .filter(|word| !word.is_empty())
            .collect();
        let reason = Some(printable(reason.trim(), 300).into_owned())
            .filter(|text| !["", "REASON"].contains(&&**text));
        match (&words[..], reason) {
            (["ignore", names @ ..], Some(reason)) if !names.is_empty() => {
                let rules = names
                    .iter()
                    .map(|name| ignorable(name))
                    .collect::<Result<_, _>>()?;
                self.ignores.push(Ignore {
                    rules,
                    reason,
                    offset,
                    lines: 0..0,
                });
            }
            (["accept-deletion", kind, name], Some(reason)) => {
                self.acceptances.push(Acceptance {
                    object: format!("{kind} {name}"),
                    reason,
                    position,
                });
            }
            (["ignore", ..], _) => {
                return Err(format!(
                    "this comment needs a rule and a reason: # {MARK} ignore RULE -- REASON"
                ));
            }
            (["accept-deletion", ..], _) => {
                return Err(format!(
                    "this comment needs an object and a reason: {}",
                    acceptance_of("KIND NAME")
                ));
            }
            _ => {}
        }
        Ok(())
    }
}

fn ignorable(name: &str) -> Result<&'static str, String> {
    if name == DATA_DELETION.id {
        return Err(format!(
            "a deletion is accepted by name: {}",
            acceptance_of("KIND NAME")
        ));
    }
    let known = || {
        crate::rules::of_check()
            .map(|rule| rule.id)
            .filter(|id| *id != DATA_DELETION.id)
    };
    known().find(|id| *id == name).ok_or_else(|| {
        format!(
            "no rule is called {}; there are {}",
            printable(name, 64),
            known().collect::<Vec<_>>().join(", ")
        )
    })
}

/// A comment covers the line that it is on or above, and all that is nested under that. Above a document's first
/// line, it covers the document.
fn measure_reach(text: &str, ignores: &mut [Ignore]) {
    let (mut open, mut opened) = (Vec::<(usize, usize)>::new(), 0);
    let (mut end, mut is_first) = (0, true);
    for (number, line) in (1..).zip(text.split_inclusive('\n')) {
        let start = end;
        end += line.len();
        let content = line.trim_start();
        if content.is_empty() || content.starts_with('#') {
            continue;
        }
        // A list may be written at its key's own indentation.
        let is_separator = line.starts_with("---");
        let depth = 2 * (line.len() - content.len()) + 1 + usize::from(content.starts_with('-'));
        while let Some((index, _)) =
            open.pop_if(|(_, opened_at)| is_separator || depth <= *opened_at)
        {
            ignores[index].lines.end = number;
        }
        while let Some(ignore) = ignores
            .get_mut(opened)
            .filter(|ignore| ignore.offset < end && !is_separator)
        {
            ignore.lines = number..usize::MAX;
            open.push((
                opened,
                if is_first && ignore.offset < start {
                    0
                } else {
                    depth
                },
            ));
            opened += 1;
        }
        is_first = is_separator;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::{Contents, Source};

    const IGNORE: &str = "# gitops-guard: ignore uid -- why";

    fn comments(text: &str) -> Comments {
        let Contents::Parsed(file) = Contents::of(Source::from(text.replace('@', IGNORE))) else {
            panic!("{text}")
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
            let is_covered = |line: &usize| comments.reason_to_ignore("uid", *line) == Some("why");
            assert_eq!(
                Vec::from_iter((1..=text.lines().count()).filter(is_covered)),
                expected,
                "{text}"
            );
            assert!((1..9).all(|line| comments.reason_to_ignore("claim-ref", line).is_none()));
        }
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
            (
                "accept-deletion Namespace a -- REASON",
                "needs an object and a reason",
            ),
        ] {
            let mistakes = comments(&format!("a: 1 # {MARK} {comment}")).mistakes;
            assert!(mistakes[0].1.contains(expected), "{mistakes:?}");
        }
        assert_eq!(
            comments("# gitops-guard: the webhook's own values\na: 1").mistakes,
            []
        );
    }
}
