//! Works out why a text does not parse, for the `file` module. Either it was never meant to be YAML, or it has a fault
//! that an editor may not show: a false space, which is a character that looks like a space but is not one in YAML.

use super::node::Node;
use super::yaml::YamlError;

/// These open a tag in the templates of Helm, Jinja and ERB.
const TEMPLATE_OPENERS: [&str; 4] = ["{{", "{%", "{#", "<%"];
/// After `{{`, these show that the braces are Helm's.
const HELM_WORDS: [&str; 7] = [
    ".Values",
    ".Release",
    ".Chart",
    ".Capabilities",
    "include \"",
    "define \"",
    "template \"",
];
const LINE_ENDS: [char; 2] = ['\n', '\r'];

/// Whether a text that fails to parse with `error` is a template. Braces alone prove nothing, since alerts and
/// dashboards have them in strings.
pub fn is_template(text: &str, error: &YamlError) -> bool {
    let faulty_line = line_at(text, error.offset);
    if has_unquoted_tag(faulty_line) || has_braces_at(text, error.offset) {
        return true;
    }
    if text
        .lines()
        .any(|line| has_helm_action(line) || starts_with_tag(line))
    {
        return true;
    }
    // Weaker signs count only in a file that is not a manifest, where a wrong guess hides no error that matters.
    !looks_like_manifest(text) && (faulty_line.contains("${") || text.lines().any(has_unquoted_tag))
}

fn line_at(text: &str, offset: usize) -> &str {
    let before = &text[..text.floor_char_boundary(offset)];
    let start = before.rfind(LINE_ENDS).map_or(0, |line_end| line_end + 1);
    text[start..].lines().next().unwrap_or_default()
}

/// Whether `{{` comes next at `offset`. The search starts one byte early, since the parser may have read the first
/// brace before it failed.
fn has_braces_at(text: &str, offset: usize) -> bool {
    let start = text.floor_char_boundary(offset.saturating_sub(1));
    text[start..].trim_start_matches(' ').starts_with("{{")
}

fn has_unquoted_tag(line: &str) -> bool {
    let before_any_quote = line.split(['"', '\'']).next().unwrap_or_default();
    TEMPLATE_OPENERS
        .iter()
        .any(|opener| before_any_quote.contains(opener))
}

fn starts_with_tag(line: &str) -> bool {
    TEMPLATE_OPENERS
        .iter()
        .any(|opener| line.starts_with(opener))
}

fn has_helm_action(line: &str) -> bool {
    let Some((_, action)) = line.split_once("{{") else {
        return false;
    };
    HELM_WORDS.iter().any(|word| action.contains(word))
}

/// Whether the text is JSON with comments, such as an editor's settings, and is not a manifest. kubectl rejects
/// comments in JSON, so a manifest that has them is broken.
pub fn is_other_json_with_comments(text: &str) -> bool {
    let looks_like_json = text.trim_start().starts_with(['{', '[', '/']);
    looks_like_json && text.lines().any(has_json_comment) && !looks_like_manifest(text)
}

fn has_json_comment(line: &str) -> bool {
    let line = line.trim_start();
    line.starts_with("//") || line.contains(" //") || line.contains("/*")
}

fn looks_like_manifest(text: &str) -> bool {
    text.contains("apiVersion") && text.contains("kind")
}

/// The likely cause of `error`: the last false space, up to the end of the error's line, that stands where YAML needs
/// a real one.
pub fn false_space_before(text: &str, error: &YamlError) -> Option<YamlError> {
    let error_offset = text.floor_char_boundary(error.offset);
    let end_of_error_line = match text[error_offset..].find(LINE_ENDS) {
        Some(distance) => error_offset + distance,
        None => text.len(),
    };
    let mut last_found = None;
    let mut line_start = 0;
    for line in text[..end_of_error_line].split_inclusive(LINE_ENDS) {
        let first_false_space = line
            .char_indices()
            .find(|(_, character)| is_false_space(*character));
        if let Some((index, space)) = first_false_space
            && needs_space_after(&line[..index])
        {
            last_found = Some(false_space_error(line_start + index, space));
        }
        line_start += line.len();
    }
    last_found
}

/// Whether a line that starts like this is still in its indentation, or has just ended a key.
fn needs_space_after(start_of_line: &str) -> bool {
    let after_indentation = start_of_line.trim_start_matches([' ', '-']);
    match after_indentation.strip_suffix(':') {
        Some(key) => !key.contains([' ', '#']),
        None => after_indentation.is_empty(),
    }
}

/// The first key that starts with a false space. A line that is indented with false spaces can still parse, but its key
/// then lands one level too high.
pub fn false_space_in_key(text: &str, node: &Node) -> Option<YamlError> {
    let Node::Mapping(mapping) = node else {
        return node
            .items()
            .iter()
            .find_map(|item| false_space_in_key(text, item));
    };
    for entry in &mapping.entries {
        let from_key = text.get(entry.span.start..).unwrap_or_default();
        if let Some(first) = from_key.chars().next()
            && is_false_space(first)
        {
            return Some(false_space_error(entry.span.start, first));
        }
        if let Some(error) = false_space_in_key(text, &entry.value) {
            return Some(error);
        }
    }
    None
}

fn is_false_space(character: char) -> bool {
    // Unicode does not count the zero-width space and the word joiner as white space.
    let has_no_width = matches!(character, '\u{200b}' | '\u{2060}');
    has_no_width || (character.is_whitespace() && !character.is_ascii())
}

fn false_space_error(offset: usize, space: char) -> YamlError {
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

    fn describe_contents(text: &str) -> String {
        match Contents::of(Source::from(text.to_owned())) {
            Contents::Parsed(file) => {
                format!(
                    "{} manifests, {} others",
                    file.manifests.len(),
                    file.other_documents
                )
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
            assert_eq!(describe_contents(text), "template", "{text}");
        }
        for text in [
            "{\n  // why: not\n  \"a\": 1,\n}",
            "// a: b\n{\"a\": 1}",
            "{\"a\": 1, /* b: c */ \"d\": 2}",
        ] {
            assert_eq!(describe_contents(text), "0 manifests, 1 others", "{text}");
        }
    }

    #[test]
    fn a_broken_manifest_is_an_error_whatever_its_strings_hold() {
        let tag_in_string = format!("{HEAD}data:\n  a: |\n    {{% if b %}}\n  c: d: e\n");
        assert!(describe_contents(&tag_in_string).starts_with("6:7: "));
        let commented_json = "{\n // a: b\n \"apiVersion\": \"v1\", \"kind\": \"A\"}";
        assert!(describe_contents(commented_json).starts_with("3:"));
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
            let described = describe_contents(&format!("{HEAD}{rest}"));
            assert!(described.starts_with(expected), "{rest:?}: {described}");
        }
    }
}
