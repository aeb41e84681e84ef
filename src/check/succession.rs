//! Says which manifest in the earlier files became which in the later, with nothing rendered.
//!
//! Overlays and clusters repeat an identity, and a kustomization may supply the namespace. So the likeliest pairs are
//! taken first, and what is then in doubt is neither compared nor called deleted.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::hash::Hash;
use std::path::Path;

use super::copies::Files;
use super::file::File;
use crate::manifest::Manifest;
use crate::manifest::unknown::is_unknown;
use crate::object::Path as Field;
use crate::output::Place;

/// How many parts of two paths are compared, from their ends.
const MAX_SUFFIX: usize = 8;

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub file: &'a File,
    pub manifest: &'a Manifest,
    /// Whether the command line names its file.
    pub is_named: bool,
    /// Empty if nothing says.
    pub namespace: &'a str,
}

impl Entry<'_> {
    pub fn place(&self, field: &Field) -> Place {
        self.file.place(self.manifest.offset_of(field))
    }
}

#[derive(Default)]
pub struct Succession<'a> {
    pub pairs: Vec<[Entry<'a>; 2]>,
    /// Each with a later manifest that may be the same object.
    pub departures: Vec<(Entry<'a>, Option<Entry<'a>>)>,
    /// Each with whether an earlier manifest may be the same object.
    pub arrivals: Vec<(Entry<'a>, bool)>,
}

/// What tells the files of the two sides apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Places {
    /// Both are in one work tree.
    Same,
    /// The first earlier path goes with the first later one, and so on.
    InStep,
    Unrelated,
}

impl<'a> Succession<'a> {
    pub fn of(sides: [&'a Files; 2], places: Places, default_namespace: &'a str) -> Self {
        let mut namesakes = BTreeMap::<_, [Vec<Entry>; 2]>::new();
        for (side, files) in sides.into_iter().enumerate() {
            for (number, file) in files.all().enumerate().filter(|(_, file)| !files.layout.is_patch(&file.input.real)) {
                for manifest in file.contents.manifests.iter().filter(|manifest| !manifest.identity.name.is_empty()) {
                    let it = &manifest.identity;
                    let namespace = if it.namespace.is_empty() { default_namespace } else { &it.namespace };
                    let entry = Entry { file, manifest, is_named: number < files.named.len(), namespace };
                    namesakes.entry((&it.kind, &it.name, &it.group)).or_default()[side].push(entry);
                }
            }
        }
        let mut succession = Self::default();
        namesakes.into_values().for_each(|entries| succession.add(&entries, places));
        succession
    }

    fn add(&mut self, all: &[Vec<Entry<'a>>; 2], places: Places) {
        let mut open = all.clone();
        let place = |entry: &Entry<'a>| match (places, &entry.file.input) {
            (Places::Same, input) => (0, &*input.real),
            (Places::InStep, input) => (input.argument, &*input.relative),
            (Places::Unrelated, input) => (0, &*input.relative),
        };
        self.pair(&mut open, |entry| (place(entry), entry.namespace), |_| true);
        self.pair(&mut open, place, may_share_namespace);
        let may_have_moved =
            |pair| may_share_namespace(pair) && !cross_arguments(pair, places) && !cross_clusters(pair);
        for length in (0..=MAX_SUFFIX).rev() {
            let suffix =
                |entry: &Entry<'a>| -> Vec<&OsStr> { entry.file.input.real.iter().rev().take(length).collect() };
            self.pair(&mut open, |entry| (suffix(entry), entry.namespace), may_have_moved);
        }
        self.pair(&mut open, |_| (), may_have_moved);

        let [departed, arrived] = open;
        let (earlier, later, new) = (Rivals::of(&all[0]), Rivals::of(&all[1]), Rivals::of(&arrived));
        for entry in departed.into_iter().filter(|entry| entry.is_named) {
            let moved = new.of_entry(entry).find(|other| !cross_clusters([entry, *other]));
            let stays =
                |other: &Entry| two_clusters([entry, *other]).is_none() && !cross_arguments([entry, *other], places);
            self.departures.push((entry, moved.or_else(|| later.of_entry(entry).find(stays))));
        }
        for entry in arrived.into_iter().filter(|entry| entry.is_named) {
            let may_be_it = |other| !cross_clusters([other, entry]) && !cross_arguments([other, entry], places);
            self.arrivals.push((entry, earlier.of_entry(entry).any(may_be_it)));
        }
    }

    /// Pairs those that are alone with their key on each side.
    fn pair<K: Hash + Eq>(
        &mut self,
        open: &mut [Vec<Entry<'a>>; 2],
        key: impl Fn(&Entry<'a>) -> K,
        fits: impl Fn([Entry<'a>; 2]) -> bool,
    ) {
        if open.iter().any(Vec::is_empty) {
            return;
        }
        let mut groups = HashMap::<_, [Vec<Entry>; 2]>::new();
        for (side, entries) in open.iter().enumerate() {
            entries.iter().for_each(|entry| groups.entry(key(entry)).or_default()[side].push(*entry));
        }
        let pair_of = |entry: &Entry<'a>| match &groups[&key(entry)] {
            [earlier, later] if earlier.len() == 1 && later.len() == 1 => {
                Some([earlier[0], later[0]]).filter(|it| fits(*it))
            }
            _ => None,
        };
        self.pairs.extend(open[1].iter().filter_map(pair_of));
        open.iter_mut().for_each(|entries| entries.retain(|entry| pair_of(entry).is_none()));
    }
}

/// Namesakes by namespace.
struct Rivals<'a>(BTreeMap<&'a str, Vec<Entry<'a>>>);

impl<'a> Rivals<'a> {
    fn of(entries: &[Entry<'a>]) -> Self {
        let mut rivals = BTreeMap::<_, Vec<_>>::new();
        entries.iter().for_each(|entry| rivals.entry(known_namespace(*entry)).or_default().push(*entry));
        Self(rivals)
    }

    fn of_entry(&self, entry: Entry<'a>) -> Box<dyn Iterator<Item = Entry<'a>> + '_> {
        match known_namespace(entry) {
            "" => Box::new(self.0.values().flatten().copied()),
            own => Box::new([own, ""].into_iter().filter_map(|namespace| self.0.get(namespace)).flatten().copied()),
        }
    }
}

fn known_namespace(entry: Entry<'_>) -> &str {
    if is_unknown(entry.namespace) { "" } else { entry.namespace }
}

fn may_share_namespace(pair: [Entry; 2]) -> bool {
    let [earlier, later] = pair.map(known_namespace);
    earlier == later || earlier.is_empty() || later.is_empty()
}

/// Two folders on the command line may be for two clusters.
fn cross_arguments(pair: [Entry; 2], places: Places) -> bool {
    places != Places::Unrelated
        && pair.iter().all(|entry| entry.is_named && !entry.file.input.is_named())
        && pair[0].file.input.argument != pair[1].file.input.argument
}

/// Unless the earlier cluster's folder has only been renamed.
fn cross_clusters(pair: [Entry; 2]) -> bool {
    two_clusters(pair)
        .is_some_and(|[earlier, later]| earlier.file_name().is_some_and(|name| later.with_file_name(name).is_dir()))
}

/// Their folders, by the custom of one for each under `clusters`.
fn two_clusters(pair: [Entry<'_>; 2]) -> Option<[&Path; 2]> {
    let is_cluster = |folder: &&Path| folder.parent().is_some_and(|parent| parent.ends_with("clusters"));
    let [earlier, later] = pair.map(|entry| entry.file.input.real.ancestors().skip(1).find(is_cluster));
    let folders = [earlier?, later?];
    let is_overlay_of_base = folders.iter().any(|folder| folder.ends_with("base") || folder.ends_with("common"));
    (folders[0].file_name() != folders[1].file_name() && !is_overlay_of_base).then_some(folders)
}
