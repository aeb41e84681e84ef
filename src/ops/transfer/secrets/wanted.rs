//! The Secrets that the trash has for the volumes of one `restore`. They are read once, before the first step.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use crate::cluster::Cluster;
use crate::cluster::objects::Object;
use crate::ops::kept_secrets::{CopyFinder, KeptSecrets, unless_forbidden};
use crate::ops::storage::{ClaimName, Volume};
use crate::ops::transfer::journal::Journal;
use crate::ops::transfer::owners::living_owners;
use crate::rules::storage::{Binding, BindingState, SecretsLeft};
use crate::rules::trash::secrets::SecretCopy;

/// One volume of the `restore`, with what the trash has for it.
pub struct VolumeSecrets {
    pub volume: String,
    pub target: ClaimName,
    /// The command that repeats this `restore`, in backticks.
    pub command_line: String,
    /// The copies by the names of their Secrets.
    pub copies: BTreeMap<String, StoredCopy>,
    /// Why none of its Secrets is restored, if that is so.
    pub skipped: Option<Skipped>,
    /// The annotation that keeps its copies, should any Secret be left. `None` if the volume has no deleted claim, or
    /// if the guard copies no Secrets.
    pub annotation: Option<SecretsLeft>,
}

pub struct StoredCopy {
    pub secrets_in: String,
    pub copy: SecretCopy,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Skipped {
    OnRequest,
    NoRights,
    /// The Secrets' labels and annotations tie them to a release in their own namespace, and another tenant may read
    /// the target's.
    OtherNamespace,
}

/// A Secret as it was before it was deleted.
pub struct WantedSecret {
    pub original: Object<Secret>,
    pub living_owners: Vec<OwnerReference>,
    pub secrets_in: String,
    pub copy: SecretCopy,
    /// The claims whose volumes this value belongs to.
    pub claims: Vec<String>,
}

impl VolumeSecrets {
    pub async fn find(
        finder: &mut CopyFinder<'_>,
        volume: &Volume,
        journal: &Journal,
    ) -> Result<Self> {
        let mut found = Self {
            volume: volume.name().to_owned(),
            target: journal.to.clone(),
            command_line: journal.command_line(volume.name()),
            copies: BTreeMap::new(),
            skipped: None,
            annotation: None,
        };
        for binding in volume.view(Binding::all_of) {
            // A volume that was still bound to the deleted claim has waited for a guard that is down.
            let is_of_deleted_claim = binding.claim_uid == journal.from_uid;
            if matches!(binding.state, BindingState::Bound { .. }) && !is_of_deleted_claim {
                continue;
            }
            let kept = finder.find(&binding).await?;
            found.add(&binding, kept);
        }
        Ok(found)
    }

    /// The earlier binding wins while it has copies, since that means that its Secrets were never restored.
    fn add(&mut self, binding: &Binding, kept: KeptSecrets) {
        let (secrets_in, copies) = match kept {
            KeptSecrets::SwitchedOff => return,
            KeptSecrets::Forbidden { secrets_in } => {
                self.skipped = Some(Skipped::NoRights);
                (secrets_in, Vec::new())
            }
            KeptSecrets::Found { secrets_in, copies } => (secrets_in, copies),
        };
        if !copies.is_empty() && binding.namespace != self.target.namespace {
            self.skipped = Some(Skipped::OtherNamespace);
        }
        if self.copies.is_empty()
            && let Some(annotation) = annotation_for(binding, &secrets_in)
        {
            self.annotation = Some(annotation);
        }
        for copy in copies {
            let entry = self.copies.entry(copy.original.name.clone());
            entry.or_insert(StoredCopy {
                secrets_in: secrets_in.clone(),
                copy,
            });
        }
    }
}

fn annotation_for(binding: &Binding, secrets_in: &str) -> Option<SecretsLeft> {
    let released = match binding.state {
        BindingState::Released { at, .. } => at,
        BindingState::Bound { .. } => Timestamp::now(),
        BindingState::Reserved { .. } => return None,
    };
    Some(SecretsLeft {
        namespace: binding.namespace.to_string(),
        claim_uid: binding.claim_uid.to_string(),
        released,
        secrets_in: secrets_in.to_owned(),
    })
}

/// Reads the originals, by their names. Where two volumes have different copies of one Secret, the later copy is wanted.
/// Returns `None` if the user may not read them.
pub async fn read_originals(
    cluster: &Cluster,
    volumes: &[VolumeSecrets],
) -> Result<Option<BTreeMap<String, WantedSecret>>> {
    let mut copies = Vec::new();
    for volume in volumes.iter().filter(|volume| volume.skipped.is_none()) {
        copies.extend(
            volume
                .copies
                .values()
                .map(|stored| (stored, &volume.target)),
        );
    }
    copies.sort_by_key(|(stored, _)| std::cmp::Reverse(stored.copy.original.deleted));

    let mut wanted: BTreeMap<String, WantedSecret> = BTreeMap::new();
    for (StoredCopy { secrets_in, copy }, target) in copies {
        let name = &copy.original.name;
        if let Some(secret) = wanted.get_mut(name)
            && secret.copy == *copy
        {
            secret.claims.push(target.name.clone());
            continue;
        }
        let Some(original) = unless_forbidden(cluster.original_of(secrets_in, copy).await)? else {
            return Ok(None);
        };
        // A copy whose time has run out since it was listed is gone.
        let Some(original) = original else { continue };
        if let Some(secret) = wanted.get_mut(name) {
            if has_same_value(&secret.original, &original) {
                secret.claims.push(target.name.clone());
            }
            continue;
        }
        let secret = WantedSecret {
            living_owners: living_owners(cluster, &original).await?,
            original,
            secrets_in: secrets_in.clone(),
            copy: copy.clone(),
            claims: vec![target.name.clone()],
        };
        wanted.insert(name.clone(), secret);
    }
    Ok(Some(wanted))
}

pub fn has_same_value(first: &Secret, second: &Secret) -> bool {
    first.type_ == second.type_ && first.data == second.data
}
