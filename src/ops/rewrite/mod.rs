//! Changes an object's metadata, and nothing else. `migrate` and `scan --fix` write through this.
//!
//! Any write stores the whole object again. For a custom resource that means a conversion, pruning and new defaults,
//! so each write is first tried as a dry run, and is not made if it would lose something.

mod entries;

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use crate::cluster::{Address, Cluster, PatchOptions, Resource, WriteMode};
use crate::object::Document;
use crate::rules::crd::{Definition, Route, Version};
use crate::schema::pruning::lost_field;

const ATTEMPTS: u32 = 8;
/// The pause before each further attempt is this much longer than the one before.
const BACKOFF: Duration = Duration::from_millis(25);

pub struct Rewriter<'a> {
    cluster: &'a Cluster,
    /// The version to write through.
    pub resource: Resource,
    /// Entries of managedFields that name any other API version are rewritten to the first of these. If the list is
    /// empty, no entry is rewritten.
    pub lasting_versions: Vec<String>,
    /// Other API versions in which the object is compared before and after a dry run, since a dropped field may be
    /// visible only there.
    versions_to_compare: Vec<Resource>,
    pub allow_pruning: bool,
    mode: WriteMode,
}

/// The resource that serves a version of a CRD.
pub fn resource_of_version(crd: Definition<'_>, version: Version<'_>) -> Resource {
    let spec = crd.0.get("spec");
    Resource {
        api_version: crd.api_version(version),
        kind_name: spec.at("names.kind").string().into_owned(),
        plural: spec.at("names.plural").string().into_owned(),
        namespaced: spec.get("scope").is("Namespaced"),
    }
}

pub async fn read_crd(cluster: &Cluster, name: &str) -> Result<Option<String>> {
    let address = Address {
        resource: &Resource::crds(),
        namespace: "",
        name,
    };
    let crd = cluster.get(address).await;
    crd.with_context(|| format!("cannot read CRD {name}"))
}

impl<'a> Rewriter<'a> {
    /// For a kind that has no CRD.
    pub fn for_resource(cluster: &'a Cluster, resource: Resource, mode: WriteMode) -> Self {
        Self {
            cluster,
            resource,
            lasting_versions: Vec::new(),
            versions_to_compare: Vec::new(),
            allow_pruning: false,
            mode,
        }
    }

    /// For a custom resource.
    ///
    /// If a write adds a default that the API version of a managedFields entry lacks, the API server erases all the
    /// entries. To prevent that, the entries are rewritten to the storage version. The exception is a CRD with a
    /// conversion webhook, where a field path may mean something else in the storage version: there, an entry is left
    /// alone if `will_remain` says that its version is not about to be removed.
    pub fn for_crd(
        cluster: &'a Cluster,
        crd: Definition<'_>,
        route: &Route<'_>,
        will_remain: impl Fn(Version<'_>) -> bool,
        mode: WriteMode,
    ) -> Self {
        let resource = resource_of_version(crd, route.through);
        let mut rewriter = Self::for_resource(cluster, resource, mode);
        rewriter
            .lasting_versions
            .push(crd.api_version(crd.storage()));
        for version in crd.versions() {
            if crd.converts_by_webhook() && will_remain(version) {
                rewriter.lasting_versions.push(crd.api_version(version));
            }
        }
        for version in &route.versions_to_read {
            rewriter
                .versions_to_compare
                .push(resource_of_version(crd, *version));
        }
        rewriter
    }

    /// `edit` gets the text of the live object, and gives what to merge into its metadata. Returns false if the object
    /// is gone, or if `edit` found nothing to do.
    pub async fn edit_metadata(
        &self,
        namespace: &str,
        name: &str,
        edit: impl Fn(&str) -> Result<Option<Value>>,
    ) -> Result<bool> {
        let object = Address {
            resource: &self.resource,
            namespace,
            name,
        };
        let Some(stored) = self.write_with_retries(object, edit).await? else {
            return Ok(false);
        };
        if self.is_custom()
            && !self.mode.is_dry_run()
            && patch_to_disown_defaults(&stored)?.is_some()
        {
            self.write_with_retries(object, patch_to_disown_defaults)
                .await?;
        }
        Ok(true)
    }

    fn is_custom(&self) -> bool {
        !self.resource.kind().is_built_in()
    }

    /// Applies `edit`, and retries after a conflict. Each attempt reads the object again, and uses its resourceVersion
    /// as a precondition. Returns the object as it was stored.
    async fn write_with_retries(
        &self,
        object: Address<'_>,
        edit: impl Fn(&str) -> Result<Option<Value>>,
    ) -> Result<Option<String>> {
        for attempt in 0..ATTEMPTS {
            tokio::time::sleep(BACKOFF * attempt).await;
            let Some(live) = self.cluster.get(object).await? else {
                return Ok(None);
            };
            let Some(changes) = edit(&live)? else {
                return Ok(None);
            };
            let patch = self.patch_with_precondition(&metadata_of(&live)?, changes);
            if self.is_custom() {
                let Some(would_store) = self.check_by_dry_run(object, &live, &patch).await? else {
                    continue;
                };
                if self.mode.is_dry_run() {
                    return Ok(Some(would_store));
                }
            }
            if let Some(stored) = self.send(object, &patch, self.mode).await? {
                return Ok(Some(stored));
            }
        }
        bail!("it changed, or the API server refused it, in each of {ATTEMPTS} attempts")
    }

    fn patch_with_precondition(&self, live_metadata: &Value, mut changes: Value) -> Value {
        let changed_entries = changes.get("managedFields");
        let entries = changed_entries.unwrap_or(&live_metadata["managedFields"]);
        if let Some(moved) = entries::moved_to_lasting_versions(entries, &self.lasting_versions) {
            changes["managedFields"] = moved;
        }
        changes["resourceVersion"] = live_metadata["resourceVersion"].clone();
        json!({"metadata": changes})
    }

    /// Fails if the patch would lose something. Returns what it would store, or `None` if the object has changed since
    /// `live` was read.
    async fn check_by_dry_run(
        &self,
        object: Address<'_>,
        live: &str,
        patch: &Value,
    ) -> Result<Option<String>> {
        let Some(would_store) = self.send(object, patch, WriteMode::DryRun).await? else {
            return Ok(None);
        };
        ensure!(
            has_managed_fields(&would_store)? || !has_managed_fields(live)?,
            "a write would erase its managedFields, since it does not fit the schema of a version that they name"
        );
        if self.allow_pruning {
            return Ok(Some(would_store));
        }

        refuse_lost_field(live, &would_store, object.resource)?;
        for resource in &self.versions_to_compare {
            let in_other_version = Address { resource, ..object };
            let Some(before) = self.cluster.get(in_other_version).await? else {
                return Ok(None);
            };
            let Some(after) = self
                .send(in_other_version, patch, WriteMode::DryRun)
                .await?
            else {
                return Ok(None);
            };
            refuse_lost_field(&before, &after, resource)?;
        }
        Ok(Some(would_store))
    }

    /// Sends the patch. Returns `None` after a 409 or a 404. A webhook can return those codes too, so only a fresh read
    /// tells what they mean.
    async fn send(
        &self,
        object: Address<'_>,
        patch: &Value,
        mode: WriteMode,
    ) -> Result<Option<String>> {
        let options = PatchOptions {
            dry_run: mode.is_dry_run(),
            status: false,
        };
        self.cluster.patch_and_get(object, patch, options).await
    }
}

/// Computes the metadata patch that removes the command's ownership of the defaults that its write added. `None` if it
/// owns none.
fn patch_to_disown_defaults(object: &str) -> Result<Option<Value>> {
    let metadata = metadata_of(object)?;
    let entries = entries::without_own_defaults(&metadata["managedFields"]);
    Ok(entries.map(|entries| json!({"managedFields": entries})))
}

fn metadata_of(object: &str) -> Result<Value> {
    let document = Document::parse(object)?;
    Ok(serde_json::from_str(
        document.root().get("metadata").text(),
    )?)
}

fn has_managed_fields(object: &str) -> Result<bool> {
    Ok(metadata_of(object)?["managedFields"].is_array())
}

fn refuse_lost_field(before: &str, after: &str, resource: &Resource) -> Result<()> {
    let before = Document::parse(before)?;
    let after = Document::parse(after)?;
    if let Some(field) = lost_field(before.root(), after.root()) {
        bail!(
            "a write would drop {field}, which {} shows; `gitops-guard migrate {resource} --allow-pruning` accepts that",
            resource.api_version
        );
    }
    Ok(())
}
