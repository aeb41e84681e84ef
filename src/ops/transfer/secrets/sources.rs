//! The copies that the trash has for one volume of a `restore`. They are listed once, before the first step.

use std::collections::BTreeSet;

use anyhow::Result;
use jiff::Timestamp;

use crate::ops::kept_secrets::{CopyFinder, KeptSecrets};
use crate::ops::storage::{ClaimName, Volume};
use crate::ops::transfer::journal::Journal;
use crate::rules::storage::{Binding, BindingState, SecretsLeft};
use crate::rules::trash::secrets::SecretCopy;

pub struct VolumeSecrets {
    pub volume: String,
    pub target: ClaimName,
    /// The command that repeats this `restore`, in backticks.
    pub command_line: String,
    /// The uids of the target's earlier claims, if a previous run has swapped the volumes already.
    pub displaced_claim_uids: Vec<String>,
    /// The earliest first. There is none if the guard copies no Secrets.
    pub sources: Vec<Source>,
    /// Why none of its Secrets is restored, if that is so.
    pub skipped: Option<Skipped>,
}

/// The copies that went with one of the claims that the volume has had.
pub struct Source {
    pub binding: Binding,
    /// For each Secret the best one comes first. `None` if the user may not list them.
    pub copies: Option<Vec<StoredCopy>>,
    /// The entry for the volume's annotation that keeps all of them. A volume that is only reserved has none.
    pub entry: Option<SecretsLeft>,
}

#[derive(Clone, PartialEq, Eq)]
pub struct StoredCopy {
    pub secrets_in: String,
    pub copy: SecretCopy,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Skipped {
    OnRequest,
    NoRights,
    /// Nothing can be created there, and some of its Secrets may not even have been deleted and copied yet.
    NamespaceIsTerminating,
    /// The Secrets' labels and annotations tie them to a release in their own namespace, and another tenant may read
    /// the target's.
    OtherNamespace,
}

impl StoredCopy {
    /// The name of the Secret that it holds.
    pub fn secret(&self) -> &str {
        &self.copy.original.name
    }
}

impl VolumeSecrets {
    pub async fn find(
        finder: &mut CopyFinder<'_>,
        volume: &Volume,
        journal: &Journal,
    ) -> Result<Self> {
        let displaced = journal.displaced.values();
        let mut found = Self {
            volume: volume.name().to_owned(),
            target: journal.to.clone(),
            command_line: journal.command_line(volume.name()),
            displaced_claim_uids: displaced.map(|entry| entry.claim_uid.clone()).collect(),
            sources: Vec::new(),
            skipped: None,
        };
        for binding in volume.view(Binding::all_of) {
            // A bound volume has nothing to restore, unless it is still bound to the deleted claim. That happens while
            // the guard is down.
            let is_bound = matches!(binding.state, BindingState::Bound { .. });
            if is_bound && binding.claim_uid != journal.from_uid {
                continue;
            }
            let kept = finder.find(&binding).await?;
            found.add(binding, kept);
        }
        Ok(found)
    }

    fn add(&mut self, binding: Binding, kept: KeptSecrets) {
        let (secrets_in, copies) = match kept {
            KeptSecrets::SwitchedOff => return,
            KeptSecrets::Forbidden { secrets_in } => {
                self.skipped = Some(Skipped::NoRights);
                (secrets_in, None)
            }
            KeptSecrets::Found { secrets_in, copies } => {
                if !copies.is_empty() && binding.namespace != self.target.namespace {
                    self.skipped = Some(Skipped::OtherNamespace);
                }
                let stored = copies.into_iter().map(|copy| StoredCopy {
                    secrets_in: secrets_in.clone(),
                    copy,
                });
                let stored = stored.collect();
                (Some(secrets_in), Some(stored))
            }
        };
        self.sources.push(Source {
            entry: entry_for(&binding, secrets_in),
            binding,
            copies,
        });
    }

    /// The copies that may be put back, in the order of preference: those of the latest deletion come first.
    pub fn candidates(&self) -> impl Iterator<Item = &StoredCopy> {
        self.sources.iter().rev().flat_map(Source::candidates)
    }

    /// The first of the candidates for each Secret.
    pub fn best_copies(&self) -> Vec<&StoredCopy> {
        let mut names = BTreeSet::new();
        let candidates = self.candidates();
        candidates
            .filter(|stored| names.insert(stored.secret()))
            .collect()
    }
}

impl Source {
    pub fn candidates(&self) -> impl Iterator<Item = &StoredCopy> {
        let copies = self.copies.iter().flatten();
        copies.filter(|stored| self.binding.awaits_secret(stored.secret()))
    }
}

fn entry_for(binding: &Binding, secrets_in: Option<String>) -> Option<SecretsLeft> {
    let released = match binding.state {
        BindingState::Released { at, .. } => at,
        BindingState::Bound { .. } => Timestamp::now(),
        BindingState::Reserved { .. } => return None,
    };
    Some(SecretsLeft {
        namespace: binding.namespace.to_string(),
        claim_uid: binding.claim_uid.to_string(),
        released,
        secrets_in,
        only: binding.only.as_deref().cloned(),
    })
}
