//! Leads from a rendered object back to the line that the author changed.
//!
//! Neither kustomize nor Helm says where a value came from. So of the changed lines in the files that a root depends
//! on, this takes the one that has most to do with the finding.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use super::pair::Synced;
use crate::gitops::scalars;
use crate::manifest::{Identity, ManifestFile, Source};
use crate::object::text::printable;
use crate::object::{Path as Field, Step};
use crate::output::{Excerpt, Place};
use crate::render::{Root, Side};
use crate::repo::{Change, File, Tree};

pub struct Blame<'a>(pub &'a Change);

/// What a guilty line would have in it.
#[derive(Default)]
struct Clues {
    /// Values that only the earlier object has, and those that only the later has.
    removed: BTreeSet<String>,
    added: BTreeSet<String>,
    keys: Vec<String>,
}

impl Blame<'_> {
    fn tree(&self, side: Side) -> &Tree {
        if side == Side::After {
            &self.0.after
        } else {
            &self.0.before
        }
    }

    pub fn declaration(&self, root: Root) -> Place {
        let (tree, path) = (self.tree(root.side), &root.state().file);
        let found = root
            .declaration
            .object()
            .and_then(|own| written(tree, path, &own.identity, &Field::default()));
        found.map_or_else(
            || at(tree, path, 1, 1),
            |(place, _)| Place {
                excerpt: None,
                ..place
            },
        )
    }

    /// Where an object has a field, if it is applied as it is written and its file has changed.
    fn in_own_file(&self, it: Synced, field: &Field) -> Option<Place> {
        let (tree, (path, index)) = (self.tree(it.root.side), it.object.written_at.as_ref()?);
        let file = tree
            .read(path)
            .ok()
            .filter(|_| self.0.differs(path) && it.root.plan.resources.contains(path))?;
        let file = file.parsed().ok()?;
        Some(place_in(
            tree.name(path),
            file,
            file.manifests.get(*index)?.offset_of(field),
        ))
    }

    /// `successor` is what has taken its place.
    pub fn removal(&self, before: Synced, successor: Option<Synced>) -> Place {
        let renamed = successor
            .filter(|after| after.own_file() == before.own_file())
            .and_then(|after| {
                let has_moved = after.object.identity.name == before.object.identity.name;
                self.in_own_file(
                    after,
                    &Field::of(if has_moved {
                        "metadata.namespace"
                    } else {
                        "metadata.name"
                    }),
                )
            });
        let removed = || {
            Some(Place {
                excerpt: None,
                ..self.in_own_file(before, &Field::default())?
            })
        };
        renamed
            .or_else(removed)
            .unwrap_or_else(|| self.likeliest(Some(before), before, &self.clues_to_removal(before)))
    }

    pub fn update(&self, before: Option<Synced>, after: Synced, field: &Field) -> Place {
        // The plain case: a manifest or patch of this very object has another value there.
        let edited = || {
            let own = self
                .suspects(before, after)
                .into_iter()
                .filter(|(_, nearness)| *nearness == OWN);
            let edited = own.filter_map(|(path, _)| {
                let (place, value) = written(&self.0.after, path, &after.object.identity, field)?;
                let earlier = written(&self.0.before, path, &after.object.identity, field)
                    .map(|(_, value)| value);
                (value != earlier.unwrap_or_default())
                    .then_some((value == *follow(&after.object.value, field), place))
            });
            edited
                .max_by_key(|(is_final, _)| *is_final)
                .map(|(_, place)| place)
        };
        let place = self
            .in_own_file(after, field)
            .or_else(edited)
            .unwrap_or_else(|| {
                let [earlier, later] = [before, Some(after)].map(|it| {
                    let value = it.map_or(&Value::Null, |it| follow(&it.object.value, field));
                    let keys = value
                        .as_object()
                        .into_iter()
                        .flat_map(|members| members.keys().cloned());
                    scalars(value)
                        .into_iter()
                        .chain(keys)
                        .collect::<BTreeSet<_>>()
                });
                let keys = field
                    .keys()
                    .next_back()
                    .map(str::to_owned)
                    .into_iter()
                    .collect();
                self.likeliest(
                    before,
                    after,
                    &Clues {
                        removed: &earlier - &later,
                        added: &later - &earlier,
                        keys,
                    },
                )
            });
        Place {
            excerpt: place.excerpt.filter(|_| !after.object.is_fed_by_secret()),
            ..place
        }
    }

    /// For a removal, `subject` is the earlier object too.
    fn likeliest(&self, before: Option<Synced>, subject: Synced, clues: &Clues) -> Place {
        let name = (
            &*subject.object.identity.kind,
            &*subject.object.identity.name,
        );
        let lines = self
            .suspects(before, subject)
            .into_iter()
            .filter(|_| self.0.has_before)
            .filter_map(|(path, nearness)| {
                let (score, place) = self.likeliest_line(path, clues)?;
                let held_it = subject.root.side == Side::Before
                    && self
                        .0
                        .before
                        .read(path)
                        .is_ok_and(|file| file.names().any(|own| own == name));
                Some((score + nearness + 2 * usize::from(held_it), place))
            });
        lines
            .rev()
            .max_by_key(|(score, _)| *score)
            .map_or_else(|| self.declaration(subject.root), |(_, place)| place)
    }

    /// The changed files that the object depends on, each with how directly.
    fn suspects<'r>(
        &self,
        before: Option<Synced<'r>>,
        subject: Synced<'r>,
    ) -> BTreeMap<&'r Path, usize> {
        let is_removal = subject.root.side == Side::Before;
        let later = if is_removal {
            subject.root.lineage().find_map(Root::partner)
        } else {
            Some(subject.root)
        };
        let mut suspects = BTreeMap::<&Path, usize>::new();
        let mut note = |path, nearness: usize| {
            let known = suspects.entry(path).or_default();
            *known = nearness.max(*known);
        };
        for root in before.map(|it| it.root).into_iter().chain(later) {
            // Where a whole root goes, its declaration says more than any of its files.
            note(
                &root.state().file,
                if is_removal && root.partner().is_none() {
                    2 * OWN
                } else {
                    OWN
                },
            );
            for (root, nearness) in root
                .lineage()
                .zip([OWN, 1].into_iter().chain(std::iter::repeat(0)))
            {
                root.node()
                    .plan
                    .inputs
                    .iter()
                    .for_each(|path| note(path, nearness));
                root.suppliers()
                    .flat_map(|it| &it.node().plan.inputs)
                    .for_each(|path| note(path, 1));
            }
        }
        // A chart's README repeats its values, and is the cause of nothing.
        suspects.retain(|path, _| {
            self.0.differs(path) && path.extension().is_none_or(|ending| ending != "md")
        });
        suspects
    }

    /// Its own name, or that of a root or a file that held it.
    fn clues_to_removal(&self, Synced { root, object }: Synced) -> Clues {
        let mut removed = BTreeSet::from([
            object.identity.name.clone(),
            object.identity.namespace.clone(),
        ]);
        removed.extend(
            root.lineage()
                .filter_map(|it| Some(it.declaration.object()?.identity.name.clone())),
        );
        let holds = |path: &&PathBuf| {
            self.0
                .before
                .read(path)
                .is_ok_and(|it| it.mentions(&object.identity.kind))
        };
        let holders = root.plan.inputs.iter().filter(holds);
        removed.extend(holders.filter_map(|path| Some(path.file_name()?.to_str()?.to_owned())));
        let keys = [
            "name",
            "namespace",
            "targetNamespace",
            "releaseName",
            "namePrefix",
            "nameSuffix",
            "enabled",
        ];
        Clues {
            removed,
            keys: keys.map(str::to_owned).into(),
            ..Clues::default()
        }
    }

    /// A removed line is shown where it was, in the later file if there is one.
    fn likeliest_line(&self, path: &Path, clues: &Clues) -> Option<(usize, Place)> {
        let [earlier, later] = [&self.0.before, &self.0.after]
            .map(|tree| Some(Source::decode(&tree.read(path).ok()?.bytes).ok()?.text));
        let [old, new] = [&earlier, &later].map(|text| {
            text.as_deref()
                .unwrap_or_default()
                .lines()
                .collect::<Vec<_>>()
        });
        let diff = TextDiff::configure()
            .timeout(Duration::from_secs(1))
            .diff_slices(&old, &new);
        let mut best: Option<(usize, usize)> = None;
        for operation in diff.ops() {
            let (removed, added) = (operation.old_range(), operation.new_range());
            for change in diff
                .iter_changes(operation)
                .filter(|change| change.tag() != ChangeTag::Equal)
            {
                let is_added = change.tag() == ChangeTag::Insert;
                let line = File::new(change.value());
                let is_in_line = |word: &String| !word.is_empty() && line.mentions(word);
                let is_remark = change.value().trim_start().starts_with('#')
                    || change.value().trim().is_empty();
                let has_value = if is_added {
                    &clues.added
                } else {
                    &clues.removed
                }
                .iter()
                .any(is_in_line);
                let evidence =
                    8 * usize::from(has_value) + 4 * usize::from(clues.keys.iter().any(is_in_line));
                let score = if is_remark {
                    0
                } else {
                    2 + evidence + usize::from(is_added)
                };
                let offset = change.old_index().map_or(0, |index| index - removed.start);
                let index = match change.new_index() {
                    Some(index) => index,
                    None if later.is_none() => removed.start + offset,
                    None => (added.start + offset.min(added.len().saturating_sub(1)))
                        .min(new.len().saturating_sub(1)),
                };
                best = best
                    .filter(|(most, _)| *most >= score)
                    .or(Some((score, index)));
            }
        }
        let (score, index) = best?;
        let (tree, lines) = if later.is_some() {
            (&self.0.after, new)
        } else {
            (&self.0.before, old)
        };
        let line = lines.get(index).copied().unwrap_or_default();
        let indent = line.chars().take_while(|next| next.is_whitespace()).count();
        // Any other line may hold a password.
        let value = line
            .split_once(": ")
            .map(|(_, value)| value.trim().trim_matches(['"', '\'']));
        let is_secret = || tree.read(path).is_ok_and(|file| file.may_hold_secret());
        let excerpt = (value.is_some_and(|value| clues.added.contains(value)) && !is_secret())
            .then(|| Excerpt {
                before: " ".repeat(indent),
                after: printable(line.trim(), 160).into_owned(),
            });
        Some((
            score,
            Place {
                excerpt,
                ..at(tree, path, index + 1, indent + 1)
            },
        ))
    }
}

/// The nearness of a root's own files.
const OWN: usize = 3;

pub fn place_in(name: String, file: &ManifestFile, offset: usize) -> Place {
    let ((line, column), (before, after)) = (file.position(offset), file.excerpt(offset));
    Place {
        file: name,
        line,
        column,
        excerpt: Some(Excerpt { before, after }),
    }
}

/// Where a file has a field of the object with this kind and name, and its value there.
fn written(tree: &Tree, path: &Path, object: &Identity, field: &Field) -> Option<(Place, Value)> {
    let file = tree
        .read(path)
        .ok()
        .filter(|file| file.contains(&object.name))?;
    let file = file.parsed().ok()?;
    let manifest = file
        .manifests
        .iter()
        .find(|it| (&it.identity.kind, &it.identity.name) == (&object.kind, &object.name))?;
    Some((
        place_in(tree.name(path), file, manifest.offset_of(field)),
        follow(&manifest.to_value(), field).clone(),
    ))
}

pub fn follow<'a>(value: &'a Value, field: &Field) -> &'a Value {
    field.0.iter().fold(value, |value, step| match step {
        Step::Key(key) => &value[key.as_str()],
        Step::Item { sent, .. } => &value[*sent],
    })
}

fn at(tree: &Tree, path: &Path, line: usize, column: usize) -> Place {
    Place {
        file: tree.name(path),
        line,
        column,
        excerpt: None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_line_with_the_value_outranks_the_line_with_the_key_and_any_other() {
        let tree = |text| Tree::of(&[("values.yaml", text)]);
        let words = |word: &str| BTreeSet::from([word.to_owned()]);
        let clues = Clues {
            removed: words("quick"),
            added: words("slow"),
            keys: vec!["class".to_owned()],
        };
        for (later, line, is_quoted) in [
            ("# slow\nsize: 2\nclass: b\ntier: slow", 4, true),
            ("# a\nsize: 2\nclass: b\ntier: quick", 3, false),
            ("# slow\nsize: 2\nclass: a\ntier: quick", 2, false),
        ] {
            let change = Change::between(tree("# a\nsize: 1\nclass: a\ntier: quick"), tree(later));
            let (_, place) = Blame(&change)
                .likeliest_line(Path::new("values.yaml"), &clues)
                .unwrap();
            assert_eq!(
                (place.line, place.excerpt.is_some()),
                (line, is_quoted),
                "{later}"
            );
        }
    }
}
