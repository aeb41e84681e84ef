//! Leads from a rendered object back to the line that the author changed.
//!
//! Neither kustomize nor Helm says where a value came from. So of the changed lines in the files that a root depends
//! on, this takes the one that has most to do with the finding.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use super::file::File;
use super::pairing::{Pairing, Side};
use super::sides::Sides;
use super::tree::{Tree, relative};
use crate::check::values::{members, scalars, text};
use crate::manifest::Identity;
use crate::object::text::printable;
use crate::object::{Path as Field, Step};
use crate::output::{Excerpt, Place};

pub struct Blame {
    pub sides: Sides,
    pub pairing: Pairing,
}

#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub node: usize,
    pub identity: &'a Identity,
    pub value: &'a Value,
}

/// What a guilty line would have in it.
#[derive(Default)]
struct Clues {
    /// Values that only the earlier object has, and those that only the later has.
    removed: BTreeSet<String>,
    added: BTreeSet<String>,
    keys: Vec<String>,
}

impl Blame {
    fn side(&self, is_later: bool) -> (&Tree, &Side) {
        if is_later { (&self.sides.after, &self.pairing.after) } else { (&self.sides.before, &self.pairing.before) }
    }

    /// Where a root is declared.
    pub fn declaration(&self, is_later: bool, node: usize) -> Place {
        let (tree, side) = self.side(is_later);
        let (path, root) = (&side.states[node].file, side.graph.nodes[node].declaration.value());
        let name = (text(&root["kind"]), text(&root["metadata"]["name"]));
        let found = written(tree, path, name, &Field::default()).map(|(place, _)| Place { excerpt: None, ..place });
        found.unwrap_or_else(|| at(tree, path, 1, 1))
    }

    pub fn place(&self, before: Option<Subject>, after: Option<Subject>, field: &Field) -> Place {
        let Some(subject) = after.or(before) else { return at(&self.sides.after, Path::new(""), 1, 1) };
        let name = (&*subject.identity.kind, &*subject.identity.name);
        let mut suspects = self.suspects(before, after);
        // A chart's README repeats its values, and is the cause of nothing.
        suspects.retain(|path, _| self.sides.differs(path) && path.extension().is_none_or(|ending| ending != "md"));

        // The plain case: a manifest or patch of this very object has another value there.
        let own = suspects.iter().filter(|(_, nearness)| after.is_some() && **nearness == OWN).map(|(path, _)| *path);
        let edited = own.filter_map(|path| {
            let (place, value) = written(&self.sides.after, path, name, field)?;
            let earlier = written(&self.sides.before, path, name, field).map(|(_, value)| value).unwrap_or_default();
            (value != earlier).then_some((value == *follow(subject.value, field), place))
        });
        if let Some((_, place)) = edited.max_by_key(|(is_final, _)| *is_final) {
            return place;
        }
        let clues = self.clues(before, after, field);
        let lines = suspects.iter().filter(|_| self.sides.has_before).filter_map(|(path, nearness)| {
            let (score, place) = self.likeliest_line(path, &clues)?;
            let holds = |file: &File| file.names().iter().any(|(kind, own)| (&**kind, &**own) == name);
            let held_it = after.is_none() && self.sides.before.read(path).is_ok_and(|file| holds(&file));
            Some((score + nearness + 2 * usize::from(held_it), place))
        });
        let likeliest = lines.rev().max_by_key(|(score, _)| *score);
        likeliest.map_or_else(|| self.declaration(after.is_some(), subject.node), |(_, place)| place)
    }

    /// The files that the object depends on, each with how directly.
    fn suspects(&self, before: Option<Subject>, after: Option<Subject>) -> BTreeMap<&Path, usize> {
        let earlier = before.map(|subject| subject.node);
        let later = after.map(|subject| subject.node).or_else(|| {
            let lineage = std::iter::successors(earlier, |node| self.pairing.before.graph.nodes[*node].parent);
            lineage.into_iter().find_map(|node| self.pairing.before.states[node].partner)
        });
        let mut suspects = BTreeMap::<&Path, usize>::new();
        for (side, index) in [(&self.pairing.before, earlier), (&self.pairing.after, later)] {
            let Some(index) = index else { continue };
            let mut note = |path, nearness: usize| {
                let known = suspects.entry(path).or_default();
                *known = nearness.max(*known);
            };
            // Where a whole root goes, its declaration says more than any of its files.
            let is_gone = after.is_none() && side.states[index].partner.is_none();
            note(&side.states[index].file, if is_gone { 2 * OWN } else { OWN });
            for (node, nearness) in side.graph.lineage(index).zip([OWN, 1].into_iter().chain(std::iter::repeat(0))) {
                node.plan.inputs.iter().for_each(|path| note(path, nearness));
                let found =
                    node.plan.lookups.iter().filter_map(|(reference, _)| side.graph.find(&node.home, reference));
                found.flat_map(|(supplier, _)| &side.graph.nodes[*supplier].plan.inputs).for_each(|path| note(path, 1));
            }
        }
        suspects
    }

    fn clues(&self, before: Option<Subject>, after: Option<Subject>, field: &Field) -> Clues {
        if let (Some(before), None) = (before, after) {
            // Its own name, or that of a root or a file that held it.
            let mut removed = BTreeSet::from([before.identity.name.clone(), before.identity.namespace.clone()]);
            let roots = self.pairing.before.graph.lineage(before.node);
            removed.extend(roots.map(|node| text(&node.declaration.value()["metadata"]["name"]).to_owned()));
            let inputs = &self.pairing.before.graph.nodes[before.node].plan.inputs;
            let holders = inputs
                .iter()
                .filter(|path| self.sides.before.read(path).is_ok_and(|file| file.mentions(&before.identity.kind)));
            removed.extend(holders.filter_map(|path| Some(path.file_name()?.to_str()?.to_owned())));
            let keys = ["name", "namespace", "targetNamespace", "releaseName", "namePrefix", "nameSuffix", "enabled"];
            return Clues { removed, keys: keys.map(str::to_owned).into(), ..Clues::default() };
        }
        let [earlier, later] = [before, after].map(|subject| {
            let value = subject.map_or(&Value::Null, |subject| follow(subject.value, field));
            let keys = members(value).map(|(key, _)| key.clone());
            scalars(value).into_iter().chain(keys).collect::<BTreeSet<_>>()
        });
        let keys = field.keys().next_back().map(str::to_owned).into_iter().collect();
        Clues { removed: &earlier - &later, added: &later - &earlier, keys }
    }

    /// A removed line is shown where it was, in the later file if there is one.
    fn likeliest_line(&self, path: &Path, clues: &Clues) -> Option<(usize, Place)> {
        let [earlier, later] = [&self.sides.before, &self.sides.after]
            .map(|tree| tree.read(path).ok().and_then(|file| file.source().ok()).map(|source| source.text));
        let [old, new] = [&earlier, &later].map(|text| text.as_deref().unwrap_or_default().lines().collect::<Vec<_>>());
        let diff = TextDiff::configure().timeout(Duration::from_secs(1)).diff_slices(&old, &new);
        let mut best: Option<(usize, usize)> = None;
        for operation in diff.ops() {
            let (removed, added) = (operation.old_range(), operation.new_range());
            for change in diff.iter_changes(operation).filter(|change| change.tag() != ChangeTag::Equal) {
                let is_added = change.tag() == ChangeTag::Insert;
                let line = File::new(change.value());
                let is_in_line = |word: &String| !word.is_empty() && line.mentions(word);
                let is_remark = change.value().trim_start().starts_with('#') || change.value().trim().is_empty();
                let has_value = if is_added { &clues.added } else { &clues.removed }.iter().any(is_in_line);
                let evidence = 8 * usize::from(has_value) + 4 * usize::from(clues.keys.iter().any(is_in_line));
                let score = if is_remark { 0 } else { 2 + evidence + usize::from(is_added) };
                let offset = change.old_index().map_or(0, |index| index - removed.start);
                let index = match change.new_index() {
                    Some(index) => index,
                    None if later.is_none() => removed.start + offset,
                    None => (added.start + offset.min(added.len().saturating_sub(1))).min(new.len().saturating_sub(1)),
                };
                best = best.filter(|(most, _)| *most >= score).or(Some((score, index)));
            }
        }
        let (score, index) = best?;
        let (tree, lines) = if later.is_some() { (&self.sides.after, new) } else { (&self.sides.before, old) };
        let line = lines.get(index).copied().unwrap_or_default();
        let indent = line.chars().take_while(|next| next.is_whitespace()).count();
        // Any other line may hold a password.
        let value = line.split_once(": ").map(|(_, value)| value.trim().trim_matches(['"', '\'']));
        let is_secret = || tree.read(path).is_ok_and(|file| file.may_hold_secret()) || self.reads_secrets();
        let excerpt = (value.is_some_and(|value| clues.added.contains(value)) && !is_secret())
            .then(|| Excerpt { before: " ".repeat(indent), after: printable(line.trim(), 160).into_owned() });
        Some((score, Place { excerpt, ..at(tree, path, index + 1, indent + 1) }))
    }

    fn reads_secrets(&self) -> bool {
        self.pairing.after.changed().flat_map(|(_, node, _)| &node.plan.job).any(|job| !job.secrets.is_empty())
    }
}

/// The nearness of a root's own files.
const OWN: usize = 3;

/// Where a file has a field of the object with this kind and name, and its value there.
fn written(tree: &Tree, path: &Path, name: (&str, &str), field: &Field) -> Option<(Place, Value)> {
    let file = tree.read(path).ok().filter(|file| file.contains(name.1))?.parse().ok()?;
    let manifest = file.manifests.iter().find(|held| (&*held.identity.kind, &*held.identity.name) == name)?;
    let offset = manifest.offset_of(field);
    let ((line, column), (before, after)) = (file.position(offset), file.excerpt(offset));
    let excerpt = (name.0 != "Secret").then_some(Excerpt { before, after });
    Some((Place { excerpt, ..at(tree, path, line, column) }, follow(&manifest.to_value(), field).clone()))
}

fn follow<'a>(value: &'a Value, field: &Field) -> &'a Value {
    field.0.iter().fold(value, |value, step| match step {
        Step::Key(key) => &value[key.as_str()],
        Step::Item { sent, .. } => &value[*sent],
    })
}

fn at(tree: &Tree, path: &Path, line: usize, column: usize) -> Place {
    let here = std::env::current_dir().and_then(|here| here.canonicalize()).unwrap_or_default();
    Place { file: relative(&here, &tree.top.join(path)).display().to_string(), line, column, excerpt: None }
}
