//! Which volume a command means, and whether an earlier run has begun with it.

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::journal::{Command, JOURNAL_KEY, Journal};
use super::place::Place;
use super::state::Objects;
use super::storage::{are_bound, awaits, claim_of, claim_uid_of, policy_of, size_of, volume_of};
use crate::object::Json;
use crate::ops::procedure::objects::{is_terminating, name_of, select, text, uid_of, view};
use crate::rules::data::trash::keeping::is_retained_by_others;
use crate::rules::data::trash::record::Record;

pub struct Request<'a> {
    pub command: Command,
    pub from: Place,
    pub to: Place,
    pub volume: Option<&'a str>,
}

/// What the cluster has under the two names.
struct Survey<'a> {
    request: &'a Request<'a>,
    volumes: Vec<(Value, Option<Journal>)>,
    source: Option<Value>,
    target: Option<Value>,
}

/// The volume as it is, and the journal to go on with.
pub async fn choose(objects: &Objects<'_>, request: &Request<'_>) -> Result<(Value, Journal)> {
    let Request {
        command, from, to, ..
    } = request;
    ensure!(
        *command == Command::Restore || from != to,
        "--to names the same claim"
    );
    let is_near = |volume: Json<'_>| {
        let [namespace, name] = volume.at("spec.claimRef").pick(["namespace", "name"]);
        [from, to]
            .iter()
            .any(|place| namespace.is(&place.namespace) && name.is(&place.name))
            || volume
                .at("metadata.annotations")
                .get(JOURNAL_KEY)
                .is_present()
            || request
                .volume
                .is_some_and(|name| volume.at("metadata.name").is(name))
    };
    let mut volumes = Vec::new();
    for volume in select(objects.cluster, &objects.volumes, None, is_near).await? {
        match Journal::of(&volume) {
            Err(error) if [from, to].contains(&&claim_of(&volume)) => return Err(error),
            journal => volumes.push((volume, journal.unwrap_or_default())),
        }
    }
    // The claims are read last, so that a volume that was only just bound does not pass for a released one.
    let (source, target) = (objects.claim(from).await?, objects.claim(to).await?);
    Survey {
        request,
        volumes,
        source,
        target,
    }
    .decide()
}

impl Survey<'_> {
    fn decide(&self) -> Result<(Value, Journal)> {
        let Request {
            command,
            from,
            to,
            volume: named,
        } = self.request;
        let meant = || {
            self.volumes
                .iter()
                .filter(|(volume, _)| named.is_none_or(|name| name == name_of(volume)))
        };
        let earlier = || {
            let journals =
                meant().filter_map(|(volume, journal)| Some((volume, journal.as_ref()?)));
            journals.filter(|(_, journal)| journal.from == *from && journal.to == *to)
        };
        if let Some((volume, journal)) = earlier().find(|(_, journal)| !journal.finished) {
            return Ok((volume.clone(), journal.clone()));
        }
        let candidates = Vec::from_iter(
            meant().filter(|(volume, journal)| self.is_candidate(volume, journal.as_ref())),
        );
        if let Some((volume, journal)) = earlier().find(|(volume, _)| self.has_arrived(volume)) {
            // A sync may have created the source again, and its new volume must not displace the one that was moved.
            let is_known =
                |other: &Value| other == volume || journal.displaced.contains_key(name_of(other));
            if *command == Command::Move || candidates.iter().all(|(other, _)| is_known(other)) {
                return Ok((volume.clone(), journal.clone()));
            }
        }
        match candidates[..] {
            [] => bail!(self.why_none()),
            [(volume, earlier)] => Ok((volume.clone(), self.begin(volume, earlier.as_ref())?)),
            _ => {
                let all = Vec::from_iter(candidates.iter().map(|(volume, _)| describe(volume)));
                bail!(
                    "{} volumes were its own, so pass --volume with one of them: {}",
                    all.len(),
                    all.join("; ")
                )
            }
        }
    }

    fn has_arrived(&self, volume: &Value) -> bool {
        self.target.as_ref().map_or_else(
            || awaits(volume, &self.request.to),
            |claim| are_bound(volume, claim),
        )
    }

    /// While the guard is down, a volume stays `Bound` after its claim has gone. So the phase does not count.
    fn is_candidate(&self, volume: &Value, journal: Option<&Journal>) -> bool {
        let Request { command, from, .. } = self.request;
        let (is_its_own, uid) = (claim_of(volume) == *from, claim_uid_of(volume));
        let source = self.source.as_ref().filter(|claim| *uid_of(claim) == uid);
        match (command, journal) {
            (Command::Move, _)
                if source.is_some_and(|claim| volume_of(claim) == name_of(volume)) =>
            {
                true
            }
            (_, Some(journal)) if uid.is_empty() && journal.from == *from => {
                !journal.finished || *command == Command::Restore
            }
            (Command::Restore, Some(_)) if uid.is_empty() => is_its_own,
            (Command::Restore, _) => is_its_own && !uid.is_empty() && source.is_none(),
            (Command::Move, _) => false,
        }
    }

    fn why_none(&self) -> String {
        let Request {
            command,
            volume: named,
            ..
        } = self.request;
        let found = self
            .volumes
            .iter()
            .map(|(volume, _)| volume)
            .find(|volume| Some(name_of(volume)) == *named);
        match (command, named, found, &self.source) {
            (_, Some(name), None, _) => format!("there is no volume {name}"),
            (_, Some(name), Some(volume), _) if claim_of(volume).name.is_empty() => {
                format!("the volume {name} has no claim")
            }
            (_, Some(name), Some(volume), _) if claim_of(volume) != self.request.from => {
                format!("the volume {name} belongs to the claim {}", claim_of(volume))
            }
            (Command::Move, .., None) => "there is no such claim; for one that was deleted, use `restore`".to_owned(),
            (Command::Move, .., Some(_)) => {
                "it is not bound to that volume, or to any; for a released one, use `restore`".to_owned()
            }
            (Command::Restore, .., Some(claim)) if is_terminating(claim) => {
                "it still has its volume, and waits for its pods to go; `gitops-guard move` keeps the volume".to_owned()
            }
            (Command::Restore, ..) => {
                "no released volume was its own; `gitops-guard trash` lists what is kept".to_owned()
            }
        }
    }

    fn begin(&self, volume: &Value, earlier: Option<&Journal>) -> Result<Journal> {
        let Request {
            command, from, to, ..
        } = self.request;
        let is_rival = |other: &&Value| {
            *other != volume && claim_of(other) == *to && claim_uid_of(other).is_empty()
        };
        if let Some(rival) = self.volumes.iter().map(|(other, _)| other).find(is_rival) {
            bail!(
                "the volume {} is reserved for {to} already, and the binder could pick that one",
                name_of(rival)
            );
        }
        let policy = match earlier.filter(|journal| !journal.finished) {
            Some(journal) if journal.claim.is_some() => {
                bail!(
                    "an earlier run was cut off; finish it first, with {}",
                    journal.command_line(name_of(volume))
                )
            }
            Some(journal) => journal.policy.clone(),
            None => earlier_policy(volume),
        };
        Ok(Journal::new(
            *command,
            volume,
            from.clone(),
            to.clone(),
            policy,
        ))
    }
}

/// What the volume had before the trash, unless someone has asked for `Retain` since.
fn earlier_policy(volume: &Value) -> String {
    let record = view(volume, |volume| {
        Record::in_force(volume).filter(|_| !is_retained_by_others(volume))
    });
    record.map_or_else(
        || policy_of(volume).to_owned(),
        |record| text(&json!(record.policy)).to_owned(),
    )
}

fn describe(volume: &Value) -> String {
    let since = view(volume, Record::in_force)
        .map(|record| format!(", in the trash since {}", record.since));
    let created = text(&volume["metadata"]["creationTimestamp"]);
    format!(
        "{} ({}, created {created}{})",
        name_of(volume),
        size_of(volume),
        since.unwrap_or_default()
    )
}
