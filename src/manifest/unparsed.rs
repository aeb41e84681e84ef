//! Tells why a file is not YAML: it was never meant to be, or it has a fault that may be invisible.

use super::node::Node;
use super::yaml::YamlError;

/// Helm's, Jinja's and ERB's.
const TEMPLATE_MARKS: [&str; 4] = ["{{", "{%", "{#", "<%"];
const HELM_WORDS: [&str; 7] = [
    ".Values",
    ".Release",
    ".Chart",
    ".Capabilities",
    "include \"",
    "define \"",
    "template \"",
];

/// Braces alone prove nothing: alerts and dashboards have them in strings.
pub fn is_template(text: &str, error: &YamlError) -> bool {
    let is_helm = |line: &str| {
        line.split_once("{{")
            .is_some_and(|(_, action)| HELM_WORDS.iter().any(|word| action.contains(word)))
    };
    let has_bare_mark = |line: &str| {
        let unquoted = line.split(['"', '\'']).next().unwrap_or_default();
        TEMPLATE_MARKS.iter().any(|mark| unquoted.contains(mark))
    };
    let starts_with_mark = |line: &str| TEMPLATE_MARKS.iter().any(|mark| line.starts_with(mark));
    let line_start = text[..text.floor_char_boundary(error.offset)]
        .rfind(['\n', '\r'])
        .map_or(0, |end| end + 1);
    let at_error = &text[text.floor_char_boundary(error.offset.saturating_sub(1))..];
    let faulty_line = text[line_start..].lines().next().unwrap_or_default();
    has_bare_mark(faulty_line)
        || at_error.trim_start_matches(' ').starts_with("{{")
        || text
            .lines()
            .any(|line| is_helm(line) || starts_with_mark(line))
        || (!names_a_type(text) && (faulty_line.contains("${") || text.lines().any(has_bare_mark)))
}

/// Such as an editor's settings. kubectl takes no comments in JSON, so a manifest that has them is broken.
pub fn is_other_json_with_comments(text: &str) -> bool {
    let has_comment =
        |line: &str| line.starts_with("//") || line.contains(" //") || line.contains("/*");
    text.trim_start().starts_with(['{', '[', '/'])
        && text.lines().any(|line| has_comment(line.trim_start()))
        && !names_a_type(text)
}

fn names_a_type(text: &str) -> bool {
    text.contains("apiVersion") && text.contains("kind")
}

/// The last look-alike of a space that stands where YAML needs a real one, up to the line of the error.
pub fn odd_space_before(text: &str, error: &YamlError) -> Option<YamlError> {
    let at = text.floor_char_boundary(error.offset);
    let end = text[at..]
        .find(['\n', '\r'])
        .map_or(text.len(), |length| at + length);
    let mut start = 0;
    let in_lines = text[..end]
        .split_inclusive(['\n', '\r'])
        .filter_map(|line| {
            let line_start = start;
            start += line.len();
            let (index, space) = line
                .char_indices()
                .find(|(_, character)| is_odd_space(*character))?;
            let before = line[..index].trim_start_matches([' ', '-']);
            let ends_a_key = before
                .strip_suffix(':')
                .is_some_and(|key| !key.contains([' ', '#']));
            (before.is_empty() || ends_a_key).then_some((line_start + index, space))
        });
    in_lines
        .last()
        .map(|(offset, space)| odd_space(offset, space))
}

/// An indentation of such spaces can parse, as part of a key one level up.
pub fn odd_space_in_key(text: &str, node: &Node) -> Option<YamlError> {
    let Node::Mapping(mapping) = node else {
        return node
            .items()
            .iter()
            .find_map(|item| odd_space_in_key(text, item));
    };
    mapping.entries.iter().find_map(|entry| {
        let first = text
            .get(entry.span.start..)?
            .chars()
            .next()
            .filter(|first| is_odd_space(*first));
        first
            .map(|space| odd_space(entry.span.start, space))
            .or_else(|| odd_space_in_key(text, &entry.value))
    })
}

fn is_odd_space(character: char) -> bool {
    !character.is_ascii()
        && (character.is_whitespace() || matches!(character, '\u{200b}' | '\u{2060}'))
}

fn odd_space(offset: usize, space: char) -> YamlError {
    let name = if matches!(space, '\u{a0}' | '\u{202f}') {
        "a no-break space"
    } else {
        "an unusual space"
    };
    let code = u32::from(space);
    YamlError {
        offset,
        problem: format!("{name} (U+{code:04X}) stands where YAML needs a plain space; retype it"),
    }
}

#[cfg(test)]
mod tests {
    use crate::manifest::{Contents, Source};

    const HEAD: &str = "apiVersion: v1\nkind: A\n";

    fn verdict(text: &str) -> String {
        match Contents::of(Source::from(text.to_owned())) {
            Contents::Parsed(file) => {
                format!("{} manifests, {} others", file.manifests.len(), file.others)
            }
            Contents::Template => "template".to_owned(),
            Contents::Broken {
                line,
                column,
                problem,
            } => format!("{line}:{column}: {problem}"),
        }
    }

    #[test]
    fn other_languages_are_no_errors() {
        for text in [
            "{% for host in hosts %}\n- {{ host }}\n{% endfor %}",
            "hosts:\n  {% if a %}\n  - b\n  {% endif %}",
            "{# a comment #}\na: b",
            "a: {{ b }}/c",
            "{\n  \"a\": ${B:-false}\n}",
            "a:\n<% if b %>\n  c: d\n<% end %>",
            "apiVersion: v1\nkind: A\nmetadata:\n  {% if a %}\n  name: b\n  {% endif %}",
        ] {
            assert_eq!(verdict(text), "template", "{text}");
        }
        for text in [
            "{\n  // why: not\n  \"a\": 1,\n}",
            "// a: b\n{\"a\": 1}",
            "{\"a\": 1, /* b: c */ \"d\": 2}",
        ] {
            assert_eq!(verdict(text), "0 manifests, 1 others", "{text}");
        }
    }

    #[test]
    fn a_broken_manifest_is_an_error_whatever_its_strings_hold() {
        assert!(
            verdict(&format!(
                "{HEAD}data:\n  a: |\n    {{% if b %}}\n  c: d: e\n"
            ))
            .starts_with("6:7: ")
        );
        assert!(
            verdict("{\n // a: b\n \"apiVersion\": \"v1\", \"kind\": \"A\"}").starts_with("3:")
        );
    }

    #[test]
    fn names_a_space_that_only_looks_like_one() {
        for (rest, expected) in [
            (
                "metadata:\n\u{a0}\u{a0}name: a\n",
                "4:1: a no-break space (U+00A0)",
            ),
            (
                "metadata:\n  name: a\n\u{a0}\u{a0}uid: b\n  labels: {}\n",
                "5:1: a no-break space (U+00A0)",
            ),
            (
                "metadata:\n  name:\u{a0}a\n  uid: b\n",
                "4:8: a no-break space (U+00A0)",
            ),
            (
                "metadata:\n  name: a\n  \u{3000}uid: b\n",
                "5:3: an unusual space (U+3000)",
            ),
            (
                "metadata: {name: a}\ndata:\n  a: b\u{a0}c\n  \"\u{a0}\": |\n    \u{a0}d\n",
                "1 manifests",
            ),
        ] {
            let said = verdict(&format!("{HEAD}{rest}"));
            assert!(said.starts_with(expected), "{rest:?}: {said}");
        }
    }
}
