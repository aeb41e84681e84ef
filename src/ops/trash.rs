//! `gitops-guard trash`

use std::fmt::Write;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::procedure::objects::{name_of, read, select, text, view};
use super::procedure::{Manner, Plan};
use super::transfer::{JOURNAL_KEY, Journal, Place};
use crate::cluster::{Address, Cluster, PatchOptions, Patched, Resource};
use crate::object::Json;
use crate::object::text::printable;
use crate::output::{self, Format, Status, counted};
use crate::rules::data::trash::keeping::is_retained_by_others;
use crate::rules::data::trash::record::{Record, is_kept};
use crate::rules::data::{is_released, is_retained};

#[derive(Clone, Copy)]
pub enum Choice<'a> {
    All,
    Named(&'a [String]),
}

#[derive(Serialize)]
struct Kept {
    claim: Place,
    volume: String,
    size: String,
    since: Option<Timestamp>,
    /// `None` for a volume that the guard will not destroy.
    until: Option<Timestamp>,
    /// Why not.
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

#[derive(Serialize)]
struct Listing {
    volumes: Vec<Kept>,
    /// The commands that finish a `restore` or a `move` that was cut off.
    unfinished: Vec<String>,
}

#[derive(Serialize)]
struct Emptying<'a> {
    volumes: Vec<&'a str>,
    plan: &'a [String],
    done: bool,
}

impl Kept {
    fn of(volume: &Value) -> Self {
        let (record, note) = (view(volume, Record::in_force), view(volume, hindrance));
        Self {
            claim: Place::of(&volume["spec"]["claimRef"]),
            volume: name_of(volume).to_owned(),
            size: text(&volume["spec"]["capacity"]["storage"]).to_owned(),
            since: record.as_ref().map(|record| record.since),
            until: record.filter(|_| note.is_none()).map(|record| record.until),
            note,
        }
    }
}

/// Why the volume is not the trash's to destroy.
fn hindrance(volume: Json<'_>) -> Option<String> {
    match Record::read(volume) {
        Err(error) => Some(error.to_string()),
        _ if Record::in_force(volume).is_none() => Some("it is not in the trash".to_owned()),
        _ if is_retained_by_others(volume) => Some("someone has asked for Retain since".to_owned()),
        _ if !is_released(volume) => Some("the binder has not released it yet".to_owned()),
        _ => None,
    }
}

fn is_in(volume: Json<'_>, namespace: Option<&str>) -> bool {
    namespace.is_none_or(|namespace| volume.at("spec.claimRef.namespace").is(namespace))
}

pub async fn list(cluster: &Cluster, namespace: Option<&str>, format: Format) -> Result<Status> {
    let has_journal = |volume: Json<'_>| {
        volume
            .at("metadata.annotations")
            .get(JOURNAL_KEY)
            .is_present()
    };
    let is_wanted =
        |volume: Json<'_>| is_in(volume, namespace) && (is_kept(volume) || has_journal(volume));
    let found = select(cluster, &Resource::volumes(), None, is_wanted).await?;
    let mut volumes = Vec::from_iter(
        found
            .iter()
            .filter(|volume| view(volume, is_kept))
            .map(Kept::of),
    );
    volumes.sort_by_cached_key(|kept| (kept.claim.to_string(), kept.since));
    let unfinished = |volume: &Value| {
        Journal::of(volume)
            .ok()?
            .filter(|journal| !journal.finished)
            .map(|it| it.command_line(name_of(volume)))
    };
    let listing = Listing {
        volumes,
        unfinished: found.iter().filter_map(unfinished).collect(),
    };
    match format {
        Format::Json => output::json(&listing)?,
        Format::Human => output::print(&listing.text()?)?,
    }
    Ok(Status::Clean)
}

impl Listing {
    fn text(&self) -> Result<String, std::fmt::Error> {
        let row = |Kept {
                       claim,
                       volume,
                       size,
                       since,
                       until,
                       note,
                   }: &Kept| {
            let since = since.map_or("unknown".to_owned(), |since| since.to_string());
            let until = until.map_or_else(
                || format!("not set: {}", note.as_deref().unwrap_or_default()),
                |it| it.to_string(),
            );
            [&claim.to_string(), volume, size, &since, &until]
                .map(|cell| printable(cell, 400).into_owned())
        };
        let head = ["CLAIM", "VOLUME", "SIZE", "SINCE", "UNTIL"].map(str::to_owned);
        let rows = Vec::from_iter([head].into_iter().chain(self.volumes.iter().map(row)));
        let [a, b, c, d] =
            [0, 1, 2, 3].map(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
        let mut text = String::new();
        if self.volumes.is_empty() {
            writeln!(text, "The trash keeps no volume.")?;
        } else {
            for [claim, volume, size, since, until] in &rows {
                writeln!(
                    text,
                    "{claim:a$}  {volume:b$}  {size:c$}  {since:d$}  {until}"
                )?;
            }
        }
        for command in &self.unfinished {
            writeln!(
                text,
                "A run was cut off. To finish it, run {}.",
                printable(command, 1_000)
            )?;
        }
        Ok(text)
    }
}

pub async fn empty(
    cluster: &Cluster,
    namespace: Option<&str>,
    choice: Choice<'_>,
    manner: Manner,
) -> Result<Status> {
    let volumes = Resource::volumes();
    let (doomed, mut outcome) = match choice {
        Choice::All => {
            let is_wanted = |volume: Json<'_>| is_in(volume, namespace) && is_kept(volume);
            let found = select(cluster, &volumes, None, is_wanted).await?;
            let stays = |it: &Value| {
                Some(format!(
                    "The volume {} stays: {}.",
                    name_of(it),
                    view(it, hindrance)?
                ))
            };
            let notes = found.iter().filter_map(stays).collect();
            (
                found
                    .into_iter()
                    .filter(|volume| view(volume, hindrance).is_none())
                    .collect(),
                notes,
            )
        }
        Choice::Named(names) => named(cluster, &volumes, namespace, names).await?,
    };
    let mut plan = Vec::new();
    for volume in &doomed {
        destroy(cluster, &volumes, volume, true).await?;
        let Kept {
            claim,
            volume,
            size,
            ..
        } = Kept::of(volume);
        plan.push(format!(
            "destroy the volume {volume} ({size}) of the claim {claim}, and its data, for good"
        ));
    }

    // Each round takes all that is left, so that only a lost race costs a pause.
    let mut left = doomed.clone();
    let round = async || {
        for volume in std::mem::take(&mut left) {
            if destroy(cluster, &volumes, &volume, false).await? == Patched::Conflict {
                left.extend(read_again(cluster, &volumes, &volume).await?);
            }
        }
        Ok(left
            .first()
            .map(|volume| format!("destroy the volume {}", name_of(volume))))
    };
    let done = Plan {
        command: "trash --empty",
        subject: "the trash",
        steps: &plan,
    }
    .carry_out(manner, round)
    .await?;
    outcome.push(match doomed.len() {
        0 => "There is nothing to destroy.".to_owned(),
        count => format!(
            "Gave {} back to be destroyed. The storage driver does that.",
            counted(count, "volume")
        ),
    });
    manner.conclude(
        done,
        &Emptying {
            volumes: doomed.iter().map(name_of).collect(),
            plan: &plan,
            done,
        },
        &outcome,
    )
}

/// A run that was cut off has destroyed some of them already, so only a list with none that exists is an error.
async fn named(
    cluster: &Cluster,
    resource: &Resource,
    namespace: Option<&str>,
    names: &[String],
) -> Result<(Vec<Value>, Vec<String>)> {
    let (mut doomed, mut notes, mut missing) = (Vec::new(), Vec::new(), 0);
    let names = std::collections::BTreeSet::from_iter(names);
    for name in &names {
        match read(
            cluster,
            Address {
                resource,
                namespace: "",
                name,
            },
        )
        .await?
        {
            None => {
                missing += 1;
                notes.push(format!("There is no volume {name}."));
            }
            Some(volume) if view(&volume, is_going) => {
                notes.push(format!("The volume {name} is being destroyed already."));
            }
            Some(volume) => {
                if let Some(cause) = view(&volume, hindrance) {
                    bail!("cannot destroy the volume {name}: {cause}");
                }
                let claim = Place::of(&volume["spec"]["claimRef"]);
                ensure!(
                    view(&volume, |it| is_in(it, namespace)),
                    "the volume {name} is of {claim}, in another namespace"
                );
                doomed.push(volume);
            }
        }
    }
    ensure!(
        missing < names.len(),
        "there is no such volume, or no longer; `gitops-guard trash` lists what is kept"
    );
    Ok((doomed, notes))
}

fn is_going(volume: Json<'_>) -> bool {
    is_released(volume) && !is_retained(volume)
}

/// Under a lock, so that a volume that was restored since it was read is safe.
async fn destroy(
    cluster: &Cluster,
    resource: &Resource,
    volume: &Value,
    dry_run: bool,
) -> Result<Patched> {
    let name = name_of(volume);
    let patch = view(volume, |volume| {
        Some(Record::in_force(volume)?.giving_back(volume))
    })
    .context("it has no record");
    let address = Address {
        resource,
        namespace: "",
        name,
    };
    let patched = async {
        cluster
            .patch(
                address,
                &patch?,
                PatchOptions {
                    dry_run,
                    status: false,
                },
            )
            .await
    };
    patched
        .await
        .with_context(|| format!("cannot destroy the volume {name}"))
}

/// The volume, if it is still to be destroyed. The user has agreed to that only for what the plan showed.
async fn read_again(
    cluster: &Cluster,
    resource: &Resource,
    planned: &Value,
) -> Result<Option<Value>> {
    let name = name_of(planned);
    let now = read(
        cluster,
        Address {
            resource,
            namespace: "",
            name,
        },
    )
    .await?;
    let Some(now) = now.filter(|volume| !view(volume, is_going)) else {
        return Ok(None);
    };
    let is_same = view(&now, Record::in_force) == view(planned, Record::in_force)
        && view(&now, hindrance).is_none();
    ensure!(
        is_same,
        "the volume {name} has been restored or changed since the plan was made, and is left alone"
    );
    Ok(Some(now))
}
