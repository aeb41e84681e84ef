//! What `restore` says of Secrets. It gives names only.

use std::collections::BTreeSet;

use serde::Serialize;

use super::restoration::{Fate, SecretRestoration};
use super::sources::{Skipped, StoredCopy, VolumeSecrets};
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
                Fate::Unchanged | Fate::NotUsed | Fate::SetBack | Fate::Terminating => {}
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
        let name = &volume.volume;
        let again = &volume.command_line;
        let way_to_restore_them = match volume.skipped {
            Some(Skipped::NoRights) => format!(
                "You lack a right to read the trash's copies, or to write to the namespace {}. Someone who has it can run {again}.",
                volume.target.namespace
            ),
            Some(Skipped::OnRequest) => format!("To restore them later, run {again}."),
            Some(Skipped::NamespaceIsTerminating) => {
                format!("Their namespace is still being deleted. Once it is gone, run {again}.")
            }
            Some(Skipped::OtherNamespace) | None => return self.warnings_about_copies(volume),
        };
        vec![format!(
            "The volume {name} comes back without its Secrets. {way_to_restore_them}"
        )]
    }

    fn warnings_about_copies(&self, volume: &VolumeSecrets) -> Vec<String> {
        // A later run has nothing to say of a volume that is only reserved, or whose Secrets were dealt with before.
        let mut sources = volume.sources.iter();
        let is_first_look_for_secrets =
            sources.any(|source| source.entry.is_some() && source.binding.only.is_none());
        let best_copies = volume.best_copies();
        if best_copies.is_empty() && is_first_look_for_secrets {
            return vec![format!(
                "The trash has no Secret for the volume {}. That is as it should be, unless one was deleted with it while \
                 the guard was down or could not copy it.",
                volume.volume
            )];
        }

        let mut warnings = Vec::new();
        for stored in best_copies {
            let title = format!(
                "The Secret {}/{}",
                stored.copy.original.namespace,
                stored.secret()
            );
            if volume.skipped.is_some() || !self.is_restored(stored.secret()) {
                let reason = self.why_left(volume, stored.secret());
                warnings.push(format!(
                    "{title} is not restored, because {reason}. {}",
                    way_to_print(stored)
                ));
            }
            let wanted = self.wanted.get(stored.secret());
            for other in wanted.iter().flat_map(|wanted| &wanted.other_values) {
                warnings.push(format!(
                    "{title} has had another value too, which stays in the trash. {}",
                    way_to_print(other)
                ));
            }
        }
        warnings
    }

    fn why_left(&self, volume: &VolumeSecrets, secret: &str) -> String {
        let again = &volume.command_line;
        match self.fates.get(secret) {
            _ if volume.skipped.is_some() => "the volume goes to another namespace".to_owned(),
            Some(Fate::NotUsed) => {
                "it exists with another value, and no pod of a restored PVC uses it".to_owned()
            }
            Some(Fate::SetBack) => "something keeps setting another value".to_owned(),
            Some(Fate::Terminating) => {
                format!("it is still being deleted; once it is gone, run {again}")
            }
            _ => "its copy has just been removed".to_owned(),
        }
    }

    fn missing_secrets_of(&self, volume: &VolumeSecrets) -> BTreeSet<&str> {
        let mut missing = BTreeSet::new();
        let Some(present) = &self.present else {
            return missing;
        };
        let consumers = present.consumers.iter();
        for consumer in consumers.filter(|consumer| consumer.uses_claim(&volume.target.name)) {
            for secret in &consumer.secrets {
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
        for (name, fate) in &self.fates {
            if *fate != Fate::Replaced {
                continue;
            }
            let mut deleted_claims = self.claims_used_with(name);
            deleted_claims.retain(|claim| self.is_target(claim));
            for consumer in self.consumers_of(name) {
                let is_restarted = deleted_claims
                    .iter()
                    .any(|claim| consumer.uses_claim(claim.name()));
                if let Some(pod) = &consumer.running_pod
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

fn way_to_print(StoredCopy { secrets_in, copy }: &StoredCopy) -> String {
    let template = format!(r#"{{{{index .data "{ORIGINAL_KEY}" | base64decode}}}}"#);
    format!(
        "This prints it as it was at {}: `kubectl get secret -n {} {} -o go-template='{template}'`",
        copy.original.deleted,
        shell_word(secrets_in),
        shell_word(&copy.name)
    )
}
