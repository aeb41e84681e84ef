//! What `restore` says of Secrets. It gives names only.

use std::collections::BTreeSet;

use serde::Serialize;

use super::restoration::{Fate, SecretRestoration};
use super::wanted::{Skipped, StoredCopy, VolumeSecrets};
use crate::object::text::shell_word;
use crate::rules::trash::secrets::ORIGINAL_KEY;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SecretsSummary {
    secrets: Vec<RestoredSecret>,
    /// The Secrets that the claims' pods need, which do not exist and are not restored.
    missing_secrets: BTreeSet<String>,
    /// Sentences about what is not restored, and about what the user has yet to do.
    secret_warnings: Vec<String>,
}

#[derive(Serialize)]
struct RestoredSecret {
    namespace: String,
    name: String,
    result: Fate,
}

impl SecretsSummary {
    /// One line for each Secret that has been written.
    pub fn results(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for secret in &self.secrets {
            let title = format!("The Secret {}/{}", secret.namespace, secret.name);
            match secret.result {
                Fate::Created => lines.push(format!("{title} is restored.")),
                Fate::Replaced => lines.push(format!(
                    "{title} has its old value again. The value that it had until now is in the trash."
                )),
                Fate::Unchanged | Fate::NotUsed | Fate::SetBack => {}
            }
        }
        lines
    }

    pub fn warnings(&self) -> &[String] {
        &self.secret_warnings
    }
}

impl SecretRestoration {
    pub fn summary(&self) -> SecretsSummary {
        let mut summary = SecretsSummary::default();
        for (name, &result) in &self.fates {
            summary.secrets.push(RestoredSecret {
                namespace: self.namespace.clone(),
                name: name.clone(),
                result,
            });
        }

        let warnings = &mut summary.secret_warnings;
        for volume in &self.volumes {
            for warning in self.warnings_about(volume) {
                // Volumes that were deleted together have the same copies.
                if !warnings.contains(&warning) {
                    warnings.push(warning);
                }
            }
            for name in self.missing_secrets_of(volume) {
                warnings.push(format!(
                    "The pods of the PVC {} need the Secret {name}, which does not exist.",
                    volume.target
                ));
                summary.missing_secrets.insert(name.to_owned());
            }
        }
        warnings.extend(self.pods_to_restart());
        summary
    }

    fn warnings_about(&self, volume: &VolumeSecrets) -> Vec<String> {
        let VolumeSecrets {
            volume: name,
            target,
            command_line: again,
            ..
        } = volume;
        match (volume.skipped, &volume.annotation) {
            (Some(Skipped::NoRights), Some(annotation)) => vec![format!(
                "The volume {name} comes back without its Secrets, because you lack rights on the Secrets in {} or in {}. \
                 Someone who has them can restore the Secrets with {again}.",
                annotation.secrets_in, target.namespace
            )],
            (Some(Skipped::OnRequest), _) => vec![format!(
                "The volume {name} comes back without its Secrets. To restore them later, run {again}."
            )],
            (None, Some(_)) if volume.copies.is_empty() => vec![format!(
                "The trash has no Secret for the volume {name}. Either none was deleted with it, or the guard was down \
                 or could not copy it."
            )],
            (Some(Skipped::NoRights), None) => Vec::new(),
            (Some(Skipped::OtherNamespace) | None, _) => {
                let copies = volume.copies.values();
                copies
                    .filter(|stored| !self.is_restored_for(volume, &stored.copy.original.name))
                    .map(|stored| self.why_left(volume, stored))
                    .collect()
            }
        }
    }

    fn why_left(&self, volume: &VolumeSecrets, stored: &StoredCopy) -> String {
        let original = &stored.copy.original;
        let reason = match self.fates.get(&original.name) {
            _ if volume.skipped.is_some() => "the volume goes to another namespace",
            Some(Fate::NotUsed) => {
                "it exists with another value, and no pod of a restored PVC uses it"
            }
            Some(Fate::SetBack) => "something keeps setting another value",
            Some(_) => "a volume that was deleted later has another value for it",
            None => "its copy has just been removed",
        };
        format!(
            "The Secret {}/{} is not restored, because {reason}. This prints it as it was at {}: \
             `kubectl get secret -n {} {} -o go-template='{{{{index .data \"{ORIGINAL_KEY}\" | base64decode}}}}'`",
            original.namespace,
            original.name,
            original.deleted,
            shell_word(&stored.secrets_in),
            shell_word(&stored.copy.name)
        )
    }

    fn missing_secrets_of(&self, volume: &VolumeSecrets) -> BTreeSet<&str> {
        let mut missing = BTreeSet::new();
        let Some(present) = &self.present else {
            return missing;
        };
        let users = self.users.iter();
        for user in users.filter(|user| user.uses_claim(&volume.target.name)) {
            for secret in &user.secrets {
                let name = &secret.name;
                let is_there = present.names.contains(name) || self.wanted.contains_key(name);
                if !is_there && !secret.is_optional {
                    missing.insert(name.as_str());
                }
            }
        }
        missing
    }

    /// A pod reads a Secret's value into its environment only when it starts. `restore` restarts the pods of the claims
    /// that it deletes, and no others.
    fn pods_to_restart(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for (name, _) in self
            .fates
            .iter()
            .filter(|(_, fate)| **fate == Fate::Replaced)
        {
            let mut deleted_claims = self.claims_used_with(name);
            deleted_claims.retain(|claim| self.is_target(claim));
            for user in self.users_of(name) {
                let is_restarted = deleted_claims
                    .iter()
                    .any(|claim| user.uses_claim(claim.name()));
                if let Some(pod) = &user.running_pod
                    && !is_restarted
                {
                    warnings.push(format!(
                        "The pod {}/{pod} has started with the replaced value of the Secret {name}. Restart it once that is restored.",
                        self.namespace
                    ));
                }
            }
        }
        warnings
    }
}
