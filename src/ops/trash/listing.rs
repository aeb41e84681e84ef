//! `gitops-guard trash` without `--empty`: what is kept, and until when.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use super::inventory::{Inventory, is_of_namespace, reason_to_stay};
use crate::cluster::Cluster;
use crate::object::Json;
use crate::object::text::printable;
use crate::ops::kept_secrets::{CopyFinder, KeptSecrets};
use crate::ops::storage::{ClaimName, Volume};
use crate::ops::transfer::Journal;
use crate::output::{self, Format, Status};
use crate::rules::storage::record::{JOURNAL_KEY, NO_EXPIRY, is_kept};
use crate::rules::storage::{Binding, Volumes};
use crate::rules::trash::disposal::{Disposal, disposal};

const HEADINGS: [&str; 6] = ["PVC", "VOLUME", "SIZE", "SINCE", "UNTIL", "SECRETS"];
/// The JSON output names all of a volume's Secrets.
const MAX_SECRETS_IN_CELL: usize = 8;
const MAX_CELL_BYTES: usize = 400;
const MAX_LINE_BYTES: usize = 1_000;

#[derive(Serialize)]
struct Listing {
    volumes: Vec<KeptVolume>,
    /// The commands that finish a `restore` or a `move` that was cut off.
    unfinished: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct KeptVolume {
    claim: ClaimName,
    volume: String,
    size: String,
    since: Option<Timestamp>,
    /// `None` for a volume that the guard will not destroy.
    until: Option<Timestamp>,
    /// Why `until` is not set.
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    /// Another volume that uses this one's folder, which therefore stays.
    #[serde(skip_serializing_if = "Option::is_none")]
    shares_folder_with: Option<String>,
    /// The names of the Secrets that `restore` brings back with it. `None` if the user may not list their copies.
    secrets: Option<BTreeSet<String>>,
}

pub async fn print(cluster: &Cluster, namespace: Option<&str>, format: Format) -> Result<Status> {
    let is_listed = |volume: Json<'_>| {
        let journal = volume.at("metadata.annotations").get(JOURNAL_KEY);
        is_of_namespace(volume, namespace) && (is_kept(volume) || journal.is_present())
    };
    let inventory = Inventory::read(cluster, is_listed).await?;
    let finder = CopyFinder::new(cluster).await?;
    let listing = Listing::read(&inventory, finder).await?;
    match format {
        Format::Json => output::print_json(&listing)?,
        Format::Human => output::print(&listing.to_string())?,
    }
    Ok(Status::Clean)
}

impl Listing {
    async fn read(inventory: &Inventory, mut finder: CopyFinder<'_>) -> Result<Self> {
        let mut volumes = Vec::new();
        let mut unfinished = Vec::new();
        for volume in &inventory.selected {
            if volume.view(is_kept) {
                let secrets = names_of_secrets(&mut finder, volume).await?;
                volumes.push(KeptVolume::new(volume, &inventory.index, secrets));
            }
            if let Ok(Some(journal)) = Journal::of(volume)
                && !journal.finished
            {
                unfinished.push(journal.command_line(volume.name()));
            }
        }
        volumes.sort_by_cached_key(|kept| (kept.claim.to_string(), kept.since));
        Ok(Self {
            volumes,
            unfinished,
        })
    }
}

/// Returns `None` if the user may not list the copies.
async fn names_of_secrets(
    finder: &mut CopyFinder<'_>,
    volume: &Volume,
) -> Result<Option<BTreeSet<String>>> {
    let mut names = BTreeSet::new();
    for binding in volume.view(Binding::all_of) {
        match finder.find(&binding).await? {
            KeptSecrets::SwitchedOff => {}
            KeptSecrets::Forbidden { .. } => return Ok(None),
            KeptSecrets::Found { copies, .. } => {
                let copied = copies.into_iter().map(|copy| copy.original.name);
                names.extend(copied.filter(|name| binding.awaits_secret(name)));
            }
        }
    }
    Ok(Some(names))
}

impl KeptVolume {
    fn new(volume: &Volume, all: &Volumes, secrets: Option<BTreeSet<String>>) -> Self {
        let record = volume.trash_record();
        let mut until = record.as_ref().map(|record| record.until);
        let mut note = reason_to_stay(volume);
        if note.is_none() && until == Some(NO_EXPIRY) {
            note = Some("`disable` has retained it".to_owned());
        }
        if note.is_some() {
            until = None;
        }
        let shares_folder_with = match volume.view(|volume| disposal(volume, all)) {
            Disposal::Destroy => None,
            Disposal::RemoveObject { shared_with } => Some(shared_with),
        };
        Self {
            claim: volume.claim_name(),
            volume: volume.name().to_owned(),
            size: volume.size().to_owned(),
            since: record.map(|record| record.since),
            until,
            note,
            shares_folder_with,
            secrets,
        }
    }

    /// One cell for each of the headings.
    fn row(&self) -> Vec<String> {
        let since = match self.since {
            Some(since) => since.to_string(),
            None => "unknown".to_owned(),
        };
        let until = match self.until {
            Some(until) => until.to_string(),
            None => format!("not set: {}", self.note.as_deref().unwrap_or_default()),
        };
        let claim = self.claim.to_string();
        let secrets = self.secrets_cell();
        let mut row = Vec::new();
        for cell in [&claim, &self.volume, &self.size, &since, &until, &secrets] {
            row.push(printable(cell, MAX_CELL_BYTES).into_owned());
        }
        row
    }

    fn secrets_cell(&self) -> String {
        let Some(names) = &self.secrets else {
            return "unknown: you may not list their copies".to_owned();
        };
        let shown = names.iter().take(MAX_SECRETS_IN_CELL);
        let shown: Vec<&str> = shown.map(String::as_str).collect();
        match names.len() - shown.len() {
            _ if names.is_empty() => "none".to_owned(),
            0 => shown.join(","),
            others => format!("{} and {others} more", shown.join(",")),
        }
    }
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.volumes.is_empty() {
            writeln!(f, "The trash keeps no volume.")?;
        } else {
            let mut rows = vec![HEADINGS.iter().map(ToString::to_string).collect()];
            rows.extend(self.volumes.iter().map(KeptVolume::row));
            write_table(f, &rows)?;
        }
        for kept in &self.volumes {
            if let Some(other) = &kept.shares_folder_with {
                let line = format!(
                    "The folder of {} stays when it leaves the trash, for as long as the volume {other} uses it too.",
                    kept.volume
                );
                writeln!(f, "{}", printable(&line, MAX_LINE_BYTES))?;
            }
        }
        for command in &self.unfinished {
            let command = printable(command, MAX_LINE_BYTES);
            writeln!(f, "A run was cut off. To finish it, run {command}.")?;
        }
        Ok(())
    }
}

fn write_table(f: &mut fmt::Formatter<'_>, rows: &[Vec<String>]) -> fmt::Result {
    let mut widths = [0; HEADINGS.len()];
    for row in rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.len().max(*width);
        }
    }
    for row in rows {
        let padded: Vec<String> = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:width$}"))
            .collect();
        writeln!(f, "{}", padded.join("  ").trim_end())?;
    }
    Ok(())
}
