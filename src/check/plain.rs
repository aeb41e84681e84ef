//! Compares files as they stand with what they were.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use rayon::prelude::*;

use super::copies::Files;
use super::deletion::{Deletions, Gone};
use super::judge::{Change, Judge};
use super::marks::Departure;
use super::render::Rendering;
use super::report::Report;
use super::succession::{Entry, Places, Succession};
use super::sync::Syncer;
use crate::manifest::{Baseline, unknown};
use crate::object::Path as Field;
use crate::output::{Diagnostic, Place};

pub struct Plain<'a> {
    pub earlier: &'a Files,
    pub later: &'a Files,
    pub places: Places,
    pub has_unread_files: bool,
    /// What it covers is compared there.
    pub rendering: Option<&'a Rendering>,
    pub judge: &'a Judge,
    pub deletions: &'a Deletions<'a>,
}

impl Plain<'_> {
    pub fn compare(&self, default_namespace: &str, report: &mut Report) {
        let Succession { mut pairs, departures, arrivals } =
            Succession::of([self.earlier, self.later], self.places, default_namespace);
        pairs.retain(|[earlier, later]| later.is_named && (self.was_plain(*earlier) || self.is_plain(*later)));
        report.summary.ambiguous +=
            arrivals.iter().filter(|(entry, in_doubt)| *in_doubt && self.is_plain(*entry)).count();

        let outcomes: Vec<_> = pairs.par_iter().map(|pair| self.update(*pair)).collect();
        for ([_, later], outcome) in pairs.iter().zip(outcomes) {
            report.compared(outcome, &later.manifest.identity, || later.place(&Field::default()));
        }
        for [earlier, later] in &pairs {
            let is_dropped = self.was_plain(*earlier) && self.later.layout.is_unlisted(&later.file.input.real);
            if is_dropped && self.earlier.layout.is_listed(&earlier.file.input.real) {
                let how = "is no longer listed by its kustomization";
                report.found.findings.extend(self.deletion(*earlier, how, later.place(&Field::default())));
            }
        }
        self.departures(&departures, &arrivals, report);
    }

    fn was_plain(&self, entry: Entry) -> bool {
        !self.rendering.is_some_and(|rendering| rendering.covered_before(&entry.file.input.real))
    }

    fn is_plain(&self, entry: Entry) -> bool {
        !self.rendering.is_some_and(|rendering| rendering.covers(&entry.file.input.real))
    }

    fn update(&self, [earlier, later]: [Entry; 2]) -> anyhow::Result<Vec<Diagnostic>> {
        if earlier.file.contents.source.text == later.file.contents.source.text {
            return Ok(Vec::new());
        }
        let change = Change {
            identity: &later.manifest.identity,
            baseline: Baseline::Manifest(earlier.manifest.to_value()),
            sent: later.manifest.to_value(),
            syncer: &self.later.layout.syncer_of(&later.file.input.real),
        };
        self.judge.findings(change, |field| later.place(field))
    }

    fn departures(&self, departures: &[(Entry, Option<Entry>)], arrivals: &[(Entry, bool)], report: &mut Report) {
        let (mut by_kind, mut by_file) = (HashMap::<_, Vec<_>>::new(), HashMap::new());
        for (entry, _) in arrivals {
            by_kind.entry(entry.manifest.identity.kind()).or_default().push(*entry);
            by_file.entry((entry.manifest.identity.kind(), self.path(entry))).or_insert(*entry);
        }
        let is_variable = |entry: &&Entry| unknown::is_unknown(&entry.manifest.identity.name);
        let variables: HashMap<_, Vec<_>> = by_kind
            .iter()
            .map(|(kind, entries)| (*kind, entries.iter().filter(is_variable).copied().collect()))
            .collect();
        let parsed: HashSet<_> = self.later.all().map(|file| &file.input.real).collect();
        for (entry, namesake) in departures.iter().filter(|(entry, _)| self.was_plain(*entry)) {
            let (identity, path) = (&entry.manifest.identity, &entry.file.input.real);
            let successor = by_file.get(&(identity.kind(), self.path(entry)));
            let place = match successor {
                Some(later) if later.manifest.identity.name == identity.name => {
                    later.place(&Field::of("metadata.namespace"))
                }
                Some(later) => later.place(&Field::of("metadata.name")),
                None => Place { excerpt: None, ..entry.place(&Field::default()) },
            };
            let how = successor.map_or("is removed".to_owned(), |it| format!("gives way to {}", it.manifest.identity));
            let Some(finding) = self.deletion(*entry, &how, place.clone()) else { continue };

            let candidates = if is_variable(&entry) { &by_kind } else { &variables }.get(&identity.kind());
            let may_be_it = |other: &&Entry| unknown::may_be_equal(&identity.name, &other.manifest.identity.name);
            let doubt = match namesake.as_ref().or_else(|| candidates?.iter().find(may_be_it)) {
                Some(other) => format!("may live on as {} in {}", other.manifest.identity, other.file.input.name()),
                None if self.places == Places::Same && path.is_file() && !parsed.contains(path) => {
                    "may live on in this file, which is now a template or unreadable".to_owned()
                }
                None if self.places != Places::Same && self.has_unread_files => {
                    "may live on in a file that could not be read".to_owned()
                }
                None => {
                    report.found.findings.push(finding);
                    continue;
                }
            };
            let message = format!("{identity} holds data and {how}, but {doubt}");
            report.warn(&place.file, Some((place.line, place.column)), &message);
        }
    }

    fn path<'e>(&self, entry: &Entry<'e>) -> &'e Path {
        if self.places == Places::Same { &entry.file.input.real } else { &entry.file.input.relative }
    }

    fn deletion(&self, entry: Entry, how: &str, place: Place) -> Option<Diagnostic> {
        let (path, identity) = (&entry.file.input.real, &entry.manifest.identity);
        if !self.deletions.may_lose(identity) || self.earlier.layout.is_unlisted(path) {
            return None;
        }
        let value = entry.manifest.to_value();
        let is_pruned = match self.earlier.layout.syncers_of(path) {
            None => Syncer::default().deletes(&value, Departure::Alone),
            Some((folder, syncers)) => {
                let stays = self.later.layout.syncs_as(&self.earlier.layout, folder);
                syncers.iter().any(|it| it.deletes(&value, if stays { Departure::Alone } else { Departure::WithRoot }))
            }
        };
        is_pruned.then(|| self.deletions.finding(&Gone { identity, value: &value, how }, || place))?
    }
}
