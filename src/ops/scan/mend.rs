//! Mends the metadata of one object, under a resourceVersion lock.

use std::time::Duration;

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::Scanner;
use crate::cluster::{Address, PatchOptions, Patched};
use crate::model::LAST_APPLIED;
use crate::object::patch::{self, Edit};
use crate::object::{Document, Path, Side, managed};
use crate::rules::latent::{self, Hazard};

const ATTEMPTS: u32 = 8;

impl Scanner {
    /// Each attempt starts from a fresh read, so it acts only on what still holds.
    pub(super) async fn mend(&self, object: Address<'_>, dry_run: bool) -> Result<()> {
        for attempt in 0..ATTEMPTS {
            tokio::time::sleep(Duration::from_millis(25) * attempt).await;
            let Some(live) = self.cluster.get(object).await? else { return Ok(()) };
            let Some(patch) = self.patch_for(object, &live)? else { return Ok(()) };
            if self.cluster.patch(object, &patch, PatchOptions { dry_run, status: false }).await? != Patched::Conflict {
                return Ok(());
            }
        }
        bail!("it changed during each of {ATTEMPTS} attempts")
    }

    fn patch_for(&self, object: Address<'_>, live: &str) -> Result<Option<Value>> {
        let findings = latent::check(&self.policy, self.release, object.resource.kind(), Document::parse(live)?.root());
        let (mut live, mut metadata): (Value, _) = (serde_json::from_str(live)?, json!({}));
        for finding in findings {
            match finding.hazard {
                Hazard::OwnsAssignedField => {
                    self.release_field(&mut live, &finding.path)?;
                    metadata["managedFields"] = live["metadata"]["managedFields"].clone();
                }
                Hazard::PoisonedLastApplied => {
                    let text = live["metadata"]["annotations"][LAST_APPLIED].as_str().unwrap_or_default();
                    let mut manifest: Value = serde_json::from_str(text)?;
                    json_patch::merge(&mut manifest, &json!({"metadata": {"resourceVersion": null, "uid": null}}));
                    metadata["annotations"] = json!({LAST_APPLIED: format!("{manifest}\n")});
                }
                Hazard::OldStoredVersion => {}
            }
        }
        Ok((metadata != json!({})).then(|| {
            metadata["resourceVersion"] = live["metadata"]["resourceVersion"].take();
            json!({"metadata": metadata})
        }))
    }

    /// One field at a time, since which parents are left empty depends on what has gone before.
    fn release_field(&self, object: &mut Value, path: &Path) -> Result<()> {
        let text = object.to_string();
        let document = Document::parse(&text)?;
        let entries = managed::entries(document.root().get("metadata"));
        let authors = entries.iter().filter(|entry| self.policy.managers.is_field_manager(&entry.manager));
        let edits: Vec<_> = authors
            .filter_map(|entry| entry.release_path(document.root(), Side::Live, path))
            .map(Edit::Remove)
            .collect();
        let operations: json_patch::Patch = serde_json::from_str(&patch::render(document.root(), edits.iter())?)?;
        Ok(json_patch::patch(object, &operations)?)
    }
}
