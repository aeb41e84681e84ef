//! Removes fields from a file's text, and touches no other byte.

use std::collections::{BTreeMap, HashSet};
use std::io::Write;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::exported::ExportedField;
use super::file::{ManifestFile, parse_documents};
use super::node::{Entry, Mapping, Node, Written};
use super::source::Source;

/// The text without these fields, or `None` if it cannot be shown to hold the same objects otherwise.
pub fn text_without_fields(file: &ManifestFile, fields: &[ExportedField<'_>]) -> Option<String> {
    let mut expected: Value = file
        .documents
        .iter()
        .map(|document| document.to_value())
        .collect();
    let mut doomed = BTreeMap::new();
    for field in fields {
        let object = expected.pointer_mut(&field.manifest.pointer)?;
        let mut keys: Vec<_> = field.finding.path.keys().collect();
        doomed.insert(field.written.entry.span.start, field.written);
        // A block that loses its last key would turn into a null, so it goes too. The object's own metadata stays.
        while remove(object, &keys)? && keys.len() > 2 {
            keys.pop();
            let (key, parents) = keys.split_last()?;
            let written = field.manifest.node.at(parents)?.find(key)?;
            doomed.insert(written.entry.span.start, written);
        }
    }
    let text = cut(&file.source.text, &doomed);
    let actual: Value = parse_documents(&text)
        .ok()?
        .0
        .iter()
        .map(|document| Node::to_value(document))
        .collect();
    (actual == expected).then_some(text)
}

/// Returns whether that left the parent empty.
fn remove(object: &mut Value, keys: &[&str]) -> Option<bool> {
    let (key, parents) = keys.split_last()?;
    let parent = parents
        .iter()
        .try_fold(object, |value, key| value.get_mut(key))?
        .as_object_mut()?;
    parent.remove(*key);
    Some(parent.is_empty())
}

fn cut(text: &str, doomed: &BTreeMap<usize, Written<'_>>) -> String {
    let (mut ranges, mut flows) = (Vec::new(), HashSet::new());
    for Written { mapping, entry } in doomed.values().copied() {
        let comma = comma_after(text, entry).filter(|_| mapping.is_flow);
        ranges.push(with_its_space(
            text,
            entry.span.start..comma.map_or(entry.span.end, |at| at + 1),
        ));
        if mapping.is_flow && flows.insert(std::ptr::from_ref(mapping)) {
            ranges.extend(dangling_comma(text, mapping, doomed));
        }
    }
    ranges.sort_by_key(|range| range.start);
    let (mut kept, mut done) = (String::with_capacity(text.len()), 0);
    for range in ranges {
        kept.push_str(text.get(done..range.start).unwrap_or_default());
        done = done.max(range.end);
    }
    kept + &text[done..]
}

fn comma_after(text: &str, entry: &Entry) -> Option<usize> {
    let rest = text[entry.span.end..].trim_start();
    rest.starts_with(',').then(|| text.len() - rest.len())
}

/// JSON allows no comma after the entry that becomes the last.
fn dangling_comma(
    text: &str,
    mapping: &Mapping,
    doomed: &BTreeMap<usize, Written<'_>>,
) -> Option<Range<usize>> {
    let is_cut_bare =
        |last: &&Entry| doomed.contains_key(&last.span.start) && comma_after(text, last).is_none();
    let last = mapping.entries.last().filter(is_cut_bare)?;
    let survivor = mapping
        .entries
        .iter()
        .rfind(|entry| !doomed.contains_key(&entry.span.start))?;
    let comma = comma_after(text, survivor)?;
    let on_one_line = !text[comma..last.span.start].contains(['\n', '\r']);
    Some(
        comma..if on_one_line {
            last.span.end
        } else {
            comma + 1
        },
    )
}

/// Widens a range by the spaces after it and, if nothing else is on its lines, to the whole lines.
fn with_its_space(text: &str, range: Range<usize>) -> Range<usize> {
    let (before, after) = (
        text[..range.start].trim_end_matches([' ', '\t']),
        text[range.end..].trim_start_matches([' ', '\t']),
    );
    let end = text.len() - after.len();
    let Some(previous_line) = ["\r\n", "\n", "\r"]
        .iter()
        .find_map(|line_end| before.strip_suffix(line_end))
    else {
        return range.start..if after.starts_with(['}', '#']) {
            range.end
        } else {
            end
        };
    };
    // The line end before it goes, and not its own, so that a file with no final one stays so.
    if after.is_empty() || after.starts_with(['\r', '\n']) {
        previous_line.len()..end
    } else {
        range.start..end
    }
}

/// Writes atomically, through symlinks, and only if the file still holds what was read.
pub fn replace_file(path: &Path, read: &Source, text: &str) -> Result<()> {
    let path = path.canonicalize()?;
    let metadata = path.metadata()?;
    ensure!(
        metadata.is_file() && !metadata.permissions().readonly(),
        "it is not a writable file"
    );
    let mut copy = tempfile::NamedTempFile::new_in(path.parent().context("it has no folder")?)?;
    copy.write_all(&read.encode(text))?;
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        // Only root can give a file away, and only root needs to.
        let _ = fchown(copy.as_file(), Some(metadata.uid()), Some(metadata.gid()));
    }
    copy.as_file().set_permissions(metadata.permissions())?;
    copy.as_file().sync_all()?;
    ensure!(
        Source::read(&path)?.text == read.text,
        "it changed while it was being checked"
    );
    copy.persist(&path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::manifest::{Contents, Source, exported_fields};

    fn fixed(text: &str) -> Option<String> {
        let Contents::Parsed(file) = Contents::of(Source::decode(text.as_bytes()).unwrap()) else {
            panic!("{text}")
        };
        super::text_without_fields(
            &file,
            &file
                .manifests
                .iter()
                .flat_map(exported_fields)
                .collect::<Vec<_>>(),
        )
    }

    /// What is between « and » must go.
    #[track_caller]
    fn assert_cuts(marked: &str) {
        for line_end in ["\n", "\r\n"] {
            let marked = marked.replace('\n', line_end);
            let kept: String = marked.split(['«', '»']).step_by(2).collect();
            assert_eq!(fixed(&marked.replace(['«', '»'], "")), Some(kept));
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
