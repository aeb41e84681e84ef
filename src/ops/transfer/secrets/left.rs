//! Keeps the copies whose values a `restore` has not put back. The guard removes the others once their volume has left
//! the trash.

use serde_json::json;

use super::restoration::SecretRestoration;
use super::sources::{Source, VolumeSecrets};
use crate::ops::procedure::{Step, Write};
use crate::ops::storage::Volume;
use crate::rules::storage::{SECRETS_LEFT_KEY, SecretNames, SecretsLeft};

/// An object's annotations are limited to 256 KiB, so with more names than this all of the copies are kept.
const MAX_NAMES: usize = 200;
/// Nobody who may not list the copies can tell which entries are spent, so only the latest are kept.
const MAX_ENTRIES: usize = 4;

impl SecretRestoration {
    /// The step that writes or removes the volume's annotation, unless that is right already.
    pub fn step_to_keep_copies(&self, volume: &Volume) -> Option<Step> {
        let name = volume.name();
        let secrets = self.volumes.iter().find(|found| found.volume == name)?;
        let sources = secrets.sources.iter();
        let mut entries: Vec<SecretsLeft> = sources
            .filter_map(|source| self.left_of(secrets, source))
            .collect();
        entries.drain(..entries.len().saturating_sub(MAX_ENTRIES));
        if entries == volume.view(SecretsLeft::all_of) {
            return None;
        }

        let mut description = format!("note on the volume {name} that its Secrets are restored");
        let mut annotation = None;
        if !entries.is_empty() {
            description =
                format!("note on the volume {name} which copies of Secrets must stay in the trash");
            annotation = Some(json!(entries).to_string());
        }
        let patch = json!({"metadata": {"annotations": {SECRETS_LEFT_KEY: annotation}}});
        Some(Step::write(description, Write::patch(volume, patch)))
    }

    /// Returns `None` if none of the source's copies has to stay.
    fn left_of(&self, volume: &VolumeSecrets, source: &Source) -> Option<SecretsLeft> {
        let mut entry = source.entry.clone()?;
        if volume.skipped.is_some() {
            return Some(entry);
        }
        let mut names = SecretNames::default();
        for stored in source.copies.iter().flatten() {
            let secret = stored.secret();
            let wanted = self.wanted.get(secret);
            let is_other_value = wanted.is_some_and(|wanted| wanted.other_values.contains(stored));
            let was_spare = !source.binding.awaits_secret(secret);
            if !was_spare && !self.is_restored(secret) {
                names.pending.insert(secret.to_owned());
            } else if was_spare || is_other_value {
                names.spare.insert(secret.to_owned());
            }
        }
        let count = names.pending.len() + names.spare.len();
        if count == 0 {
            return None;
        }
        entry.only = (count <= MAX_NAMES).then_some(names);
        Some(entry)
    }
}
