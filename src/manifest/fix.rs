//! Removes fields from a file's text for `check --fix`, and touches no other byte, so that comments and layout stay.

use std::collections::{BTreeMap, HashSet};
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value};
use tempfile::NamedTempFile;

use super::exported::ExportedField;
use super::file::{ManifestFile, parse_documents};
use super::node::{Entry, FoundEntry, Mapping, Node};
use super::source::Source;

const BLANKS: [char; 2] = [' ', '\t'];

/// The entries to cut from a text, by the offset of their keys.
type EntriesToCut<'a> = BTreeMap<usize, FoundEntry<'a>>;

/// The file's text without these fields. Returns `None` if anything else in its objects would change, as when an alias
/// elsewhere shares one of the fields.
pub fn text_without_fields(file: &ManifestFile, fields: &[ExportedField<'_>]) -> Option<String> {
    // The fields are removed twice, from the parsed documents and from the text, and the results must agree.
    let mut expected = to_values(&file.documents);
    let mut to_cut = EntriesToCut::new();
    for field in fields {
        let object = expected.pointer_mut(&field.manifest.pointer)?;
        remove_field(field, object, &mut to_cut)?;
    }
    let text = cut_entries(&file.source.text, &to_cut);
    let actual = to_values(&parse_documents(&text).ok()?.nodes);
    (actual == expected).then_some(text)
}

fn to_values(documents: &[Arc<Node>]) -> Value {
    documents
        .iter()
        .map(|document| document.to_value())
        .collect()
}

/// Removes a field from `object`, and adds its entry to `to_cut`. A mapping that loses its last key would turn into a
/// null, so it is removed too. A top-level mapping, such as `metadata`, always stays.
fn remove_field<'a>(
    field: &ExportedField<'a>,
    object: &mut Value,
    to_cut: &mut EntriesToCut<'a>,
) -> Option<()> {
    let mut keys: Vec<&str> = field.finding.path.keys().collect();
    while let Some(key) = keys.pop() {
        let found = field.manifest.node.at(&keys)?.find(key)?;
        to_cut.insert(found.entry.span.start, found);

        let parent = members_at(object, &keys)?;
        parent.remove(key);
        let is_top_level = keys.len() <= 1;
        if !parent.is_empty() || is_top_level {
            break;
        }
    }
    Some(())
}

fn members_at<'v>(object: &'v mut Value, keys: &[&str]) -> Option<&'v mut Map<String, Value>> {
    let mut value = object;
    for key in keys {
        value = value.get_mut(key)?;
    }
    value.as_object_mut()
}

fn cut_entries(text: &str, to_cut: &EntriesToCut<'_>) -> String {
    let mut ranges = Vec::new();
    let mut seen_flow_mappings = HashSet::new();
    for &FoundEntry { mapping, entry } in to_cut.values() {
        let mut range = entry.span.clone();
        if mapping.is_flow {
            if let Some(comma) = comma_after(text, entry) {
                range.end = comma + 1;
            }
            let is_first_cut_in_mapping = seen_flow_mappings.insert(std::ptr::from_ref(mapping));
            if is_first_cut_in_mapping && let Some(comma) = dangling_comma(text, mapping, to_cut) {
                ranges.push(comma);
            }
        }
        ranges.push(with_surrounding_space(text, range));
    }
    without_ranges(text, ranges)
}

/// The text without these ranges, which may overlap.
fn without_ranges(text: &str, mut ranges: Vec<Range<usize>>) -> String {
    ranges.sort_by_key(|range| range.start);
    let mut kept = String::with_capacity(text.len());
    let mut cut_until = 0;
    for range in ranges {
        if range.start > cut_until {
            kept.push_str(&text[cut_until..range.start]);
        }
        cut_until = cut_until.max(range.end);
    }
    kept.push_str(&text[cut_until..]);
    kept
}

/// The offset of the comma that follows an entry, if one does.
fn comma_after(text: &str, entry: &Entry) -> Option<usize> {
    let rest = text[entry.span.end..].trim_start();
    if !rest.starts_with(',') {
        return None;
    }
    Some(text.len() - rest.len())
}

/// The extra range to cut when the last entry of a flow mapping is removed. It starts at the comma after the new last
/// entry, since JSON allows no trailing comma.
fn dangling_comma(
    text: &str,
    mapping: &Mapping,
    to_cut: &EntriesToCut<'_>,
) -> Option<Range<usize>> {
    let is_cut = |entry: &Entry| to_cut.contains_key(&entry.span.start);
    let old_last = mapping.entries.last()?;
    let had_trailing_comma = comma_after(text, old_last).is_some();
    if !is_cut(old_last) || had_trailing_comma {
        return None;
    }
    let new_last = mapping.entries.iter().rfind(|entry| !is_cut(entry))?;
    let comma = comma_after(text, new_last)?;
    let spans_lines = text[comma..old_last.span.start].contains(['\n', '\r']);
    if spans_lines {
        Some(comma..comma + 1)
    } else {
        Some(comma..old_last.span.end)
    }
}

/// Widens a range by the spaces after it and, if nothing else is on its lines, to the whole lines.
fn with_surrounding_space(text: &str, range: Range<usize>) -> Range<usize> {
    let before = text[..range.start].trim_end_matches(BLANKS);
    let after = text[range.end..].trim_start_matches(BLANKS);
    let end_of_spaces = text.len() - after.len();

    let Some(earlier_lines) = strip_line_end(before) else {
        // The range is inside a line, where a closing brace or a comment keeps the space before it.
        if after.starts_with(['}', '#']) {
            return range;
        }
        return range.start..end_of_spaces;
    };
    let ends_its_line = after.is_empty() || after.starts_with(['\r', '\n']);
    if ends_its_line {
        // Cut the line end before the range and not the one after it, so that a file with no final newline gains none.
        earlier_lines.len()..end_of_spaces
    } else {
        range.start..end_of_spaces
    }
}

fn strip_line_end(text: &str) -> Option<&str> {
    text.strip_suffix("\r\n")
        .or_else(|| text.strip_suffix(['\n', '\r']))
}

/// Writes `text` to the file that `original` was read from, in the same encoding. The write is atomic, follows
/// symlinks, and fails if the file has changed since.
pub fn replace_file(path: &Path, original: &Source, text: &str) -> Result<()> {
    let path = path.canonicalize()?;
    let metadata = path.metadata()?;
    let is_writable = metadata.is_file() && !metadata.permissions().readonly();
    ensure!(is_writable, "it is not a writable file");

    let folder = path.parent().context("it has no folder")?;
    let mut replacement = NamedTempFile::new_in(folder)?;
    replacement.write_all(&original.encode(text))?;
    // A failure is ignored. Only root can change a file's owner, and only root needs to.
    let _ = fchown(
        replacement.as_file(),
        Some(metadata.uid()),
        Some(metadata.gid()),
    );
    replacement
        .as_file()
        .set_permissions(metadata.permissions())?;
    replacement.as_file().sync_all()?;

    let is_unchanged = Source::read(&path)?.text == original.text;
    ensure!(is_unchanged, "it changed while it was being checked");
    replacement.persist(&path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::{Contents, exported_fields};

    fn fixed(text: &str) -> Option<String> {
        let source = Source::decode(text.as_bytes()).unwrap();
        let Contents::Parsed(file) = Contents::of(source) else {
            panic!("{text}")
        };
        let fields: Vec<_> = file.manifests.iter().flat_map(exported_fields).collect();
        text_without_fields(&file, &fields)
    }

    /// Asserts that the fix cuts exactly what is between « and », with either line end.
    #[track_caller]
    fn assert_cuts(marked: &str) {
        for line_end in ["\n", "\r\n"] {
            let marked = marked.replace('\n', line_end);
            let original = marked.replace(['«', '»'], "");
            let outside_marks: String = marked.split(['«', '»']).step_by(2).collect();
            assert_eq!(fixed(&original), Some(outside_marks));
        }
    }

    const HEAD: &str = "apiVersion: v1\nkind: A\n";

    #[test]
    fn cuts_block_entries_and_keeps_comments() {
        assert_cuts(&format!(
            "{HEAD}metadata:\n  # é\n«  uid: 'a'\n»  name: a\n  «resourceVersion: 41 »# why\n\n# end\n"
        ));
        assert_cuts(&format!(
            "{HEAD}metadata:\n«  managedFields:\n  - fieldsV1:\n      f:a: {{}}\n    time:\n»\n  # next\n  name: a\n"
        ));
        assert_cuts(&format!(
            "{HEAD}metadata:\n  name: a«\n  resourceVersion: \"1\"\n  uid: b»"
        ));
    }

    #[test]
    fn takes_a_block_that_would_be_left_empty() {
        let annotation = "    kubectl.kubernetes.io/last-applied-configuration: |\n      {\"metadata\":{\"uid\":\"a\"}}\n";
        assert_cuts(&format!(
            "{HEAD}metadata:\n«  annotations:\n{annotation}»\n  name: a\n"
        ));
        assert_cuts(&format!(
            "{HEAD}metadata:\n  annotations:\n«{annotation}»    b: c\n"
        ));
    }

    #[test]
    fn cuts_flow_entries_with_their_commas() {
        assert_cuts(&format!(
            "{HEAD}metadata: {{ «uid: a, »name: a«, resourceVersion: 1, managedFields: [{{}}]» }}\n"
        ));
        assert_cuts(
            "{\"apiVersion\": \"v1\", \"kind\": \"A\", \"metadata\": {\n\t\"name\": \"\\ud83d\\ude00\"«,\n\t\"uid\": \"a\"»\n}}\n",
        );
    }

    #[test]
    fn follows_merges_and_leaves_alone_what_others_share() {
        let list = "apiVersion: v1\nkind: AList\nitems:\n- metadata: &m\n    name: a\n«    uid: b\n»- metadata: {<<: *m, name: b}\n";
        assert_cuts(list);
        assert_eq!(
            fixed(&format!(
                "{HEAD}metadata: &m\n  name: a\n  uid: b\nspec: *m\n"
            )),
            None
        );
        assert_eq!(
            fixed(&format!(
                "{HEAD}metadata:\n  name: a\n  uid: &u b\nspec: *u\n"
            )),
            None
        );
    }
}
