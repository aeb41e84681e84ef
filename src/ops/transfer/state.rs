//! What the cluster holds of a transfer, read afresh before each step.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::journal::{JOURNAL_KEY, Journal};
use super::place::Place;
use super::storage::{claim_of, claim_uid_of, phase_of, policy_of, volume_of};
use crate::cluster::{Address, Cluster, Resource};
use crate::object::Json;
use crate::ops::procedure::objects::{is_terminating, name_of, read, select, uid_of};

/// The kinds that a transfer reads and writes.
pub struct Objects<'a> {
    pub cluster: &'a Cluster,
    pub volumes: Resource,
    claims: Resource,
    pods: Resource,
}

pub struct State {
    pub volume: Value,
    pub journal: Journal,
    /// Whether the volume has that journal yet.
    pub has_begun: bool,
    /// The claim that had the volume, for as long as it exists.
    pub source: Option<Doomed>,
    pub target: Target,
    /// The volumes that the journal lists as displaced.
    pub displaced: Vec<Value>,
}

pub enum Target {
    Missing,
    /// It has the volume, or can get it.
    Open(Value),
    /// A claim's volume cannot be changed, so this one has to go. Its volume is there too, if it has one.
    Taken(Doomed, Option<Value>),
}

/// A claim to delete.
pub struct Doomed {
    pub claim: Value,
    /// Those that keep it from going.
    pub pods: Vec<Value>,
}

impl Target {
    pub fn claim(&self) -> Option<&Value> {
        match self {
            Self::Missing => None,
            Self::Open(claim) | Self::Taken(Doomed { claim, .. }, _) => Some(claim),
        }
    }
}

impl<'a> Objects<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        let pods = Resource::new("v1", "Pod", "pods", true);
        Self {
            cluster,
            volumes: Resource::volumes(),
            claims: Resource::claims(),
            pods,
        }
    }

    pub fn volume_at<'b>(&'b self, name: &'b str) -> Address<'b> {
        Address {
            resource: &self.volumes,
            namespace: "",
            name,
        }
    }

    pub fn claim_at<'b>(&'b self, place: &'b Place) -> Address<'b> {
        Address {
            resource: &self.claims,
            namespace: &place.namespace,
            name: &place.name,
        }
    }

    pub fn pod_at<'b>(&'b self, place: &'b Place) -> Address<'b> {
        Address {
            resource: &self.pods,
            namespace: &place.namespace,
            name: &place.name,
        }
    }

    pub async fn claim(&self, place: &Place) -> Result<Option<Value>> {
        read(self.cluster, self.claim_at(place))
            .await
            .with_context(|| format!("cannot read the claim {place}"))
    }

    async fn volume(&self, name: &str) -> Result<Option<Value>> {
        read(self.cluster, self.volume_at(name))
            .await
            .with_context(|| format!("cannot read the volume {name}"))
    }

    /// The pods that use the claim. Unscheduled ones too.
    pub async fn users(&self, claim: &Place) -> Result<Vec<Value>> {
        let uses = |pod: Json<'_>| {
            let is_claim = |volume: Json<'_>| {
                let ephemeral = || {
                    [
                        pod.at("metadata.name").string(),
                        volume.get("name").string(),
                    ]
                    .join("-")
                };
                volume.at("persistentVolumeClaim.claimName").is(&claim.name)
                    || (volume.get("ephemeral").is_present() && ephemeral() == claim.name)
            };
            pod.at("spec.volumes").items().any(is_claim)
        };
        select(self.cluster, &self.pods, Some(&claim.namespace), uses).await
    }

    /// `planned` is the volume as the plan saw it. The volume is read before the claims, so a write under its lock
    /// rests on claims that are no older.
    pub async fn state(&self, planned: &Value, intent: &Journal) -> Result<State> {
        let name = name_of(planned);
        let volume = self
            .volume(name)
            .await?
            .filter(|it| uid_of(it) == uid_of(planned) && !is_terminating(it));
        let volume = volume.with_context(|| format!("the volume {name} is deleted"))?;
        let stored = Journal::of(&volume)?.filter(|journal| journal.id == intent.id);
        let (has_begun, journal) = (stored.is_some(), stored.unwrap_or_else(|| intent.clone()));
        ensure!(
            has_begun || essence(&volume) == essence(planned),
            "the volume {name} has changed since the plan was made"
        );
        let (holder, uid) = (claim_of(&volume), claim_uid_of(&volume));
        let is_source = if uid.is_empty() {
            holder == journal.from
        } else {
            uid == journal.from_uid
        };
        ensure!(
            !has_begun
                || journal.finished
                || is_source
                || holder == journal.to
                || holder.name.is_empty(),
            "someone has given the volume {name} to the claim {holder}; to leave it so, remove its annotation {JOURNAL_KEY}"
        );

        let source = match self.claim(&journal.from).await? {
            Some(claim) if *uid_of(&claim) == journal.from_uid => Some(self.doomed(claim).await?),
            _ => None,
        };
        let target = self.target(name, &journal).await?;
        let mut displaced = Vec::new();
        for name in journal.displaced.keys() {
            displaced.extend(self.volume(name).await?);
        }
        Ok(State {
            volume,
            journal,
            has_begun,
            source,
            target,
            displaced,
        })
    }

    async fn target(&self, wanted: &str, journal: &Journal) -> Result<Target> {
        let Some(claim) = self.claim(&journal.to).await? else {
            return Ok(Target::Missing);
        };
        let (own, is_stuck) = (
            volume_of(&claim),
            phase_of(&claim) == "Lost" || is_terminating(&claim),
        );
        if own.is_empty() || own == wanted {
            return Ok(if is_stuck {
                Target::Taken(self.doomed(claim).await?, None)
            } else {
                Target::Open(claim)
            });
        }
        // The binder writes the volume first, so one that is still free may be this claim's by the time of the delete.
        let may_be_its_own = |volume: &Value| {
            claim_uid_of(volume).is_empty() || *uid_of(&claim) == claim_uid_of(volume)
        };
        let volume = self.volume(own).await?.filter(may_be_its_own);
        if let Some(volume) = &volume {
            // That run would give the volume its policy back, just as this one deletes its claim.
            if let Some(other) = Journal::of(volume)?.filter(|other| !other.finished) {
                bail!(
                    "the claim {} is still getting the volume {own}; finish that with {}",
                    journal.to,
                    other.command_line(own)
                );
            }
            ensure!(
                !is_terminating(volume),
                "the volume {own} is being deleted, and would go with the claim {}",
                journal.to
            );
        }
        Ok(Target::Taken(self.doomed(claim).await?, volume))
    }

    async fn doomed(&self, claim: Value) -> Result<Doomed> {
        let place = Place::of(&claim["metadata"]);
        let mut pods = self.users(&place).await?;
        // If the claim has gone in the meantime, these may be the pods of its successor.
        let is_still_there = self
            .claim(&place)
            .await?
            .is_some_and(|now| uid_of(&now) == uid_of(&claim));
        pods.retain(|pod| is_still_there && pod["spec"]["nodeName"].is_string());
        Ok(Doomed { claim, pods })
    }
}

/// What a plan rests on. The trash changes the policy when a volume's time is up.
fn essence(volume: &Value) -> (Place, &str, &str, &Value) {
    (
        claim_of(volume),
        claim_uid_of(volume),
        policy_of(volume),
        &volume["metadata"]["annotations"][JOURNAL_KEY],
    )
}
