//! Changing an object's metadata, and nothing else.
//!
//! Any write stores the whole object again. For a custom resource that means a conversion, pruning and new defaults,
//! so each write is first tried as a dry run, and is not made if it would lose something.

mod entries;

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use crate::cluster::{Address, Cluster, PatchOptions, Resource};
use crate::object::Document;
use crate::rules::crd::{Definition, Route, Version};
use crate::schema::pruning::lost_field;

const ATTEMPTS: u32 = 8;

pub struct Rewriter<'a> {
    pub cluster: &'a Cluster,
    /// The version to write through.
    pub resource: Resource,
    /// The API versions that managedFields may go on naming. Other entries get the first. If empty, all stay.
    pub lasting_versions: Vec<String>,
    /// Other versions, through which a client may see a field that a write drops.
    pub witnesses: Vec<Resource>,
    pub allow_pruning: bool,
    pub dry_run: bool,
}

/// The resource that serves a version of a CRD.
pub fn resource(crd: Definition<'_>, version: Version<'_>) -> Resource {
    let [names, scope] = crd.0.get("spec").pick(["names", "scope"]);
    let [kind_name, plural] = names
        .pick(["kind", "plural"])
        .map(|name| name.string().into_owned());
    Resource {
        api_version: crd.api_version(version),
        kind_name,
        plural,
        namespaced: scope.is("Namespaced"),
    }
}

pub async fn read_crd(cluster: &Cluster, name: &str) -> Result<Option<String>> {
    let crd = cluster
        .get(Address {
            resource: &Resource::crds(),
            namespace: "",
            name,
        })
        .await;
    crd.with_context(|| format!("cannot read CRD {name}"))
}

impl<'a> Rewriter<'a> {
    pub fn new(cluster: &'a Cluster, resource: Resource, dry_run: bool) -> Self {
        Self {
            cluster,
            resource,
            lasting_versions: Vec::new(),
            witnesses: Vec::new(),
            allow_pruning: false,
            dry_run,
        }
    }

    /// Entries of managedFields are moved to the storage version, or a default that their own version lacks would make
    /// the API server erase them all. Behind a conversion webhook their paths may mean something else there, so those
    /// of a version that `stays` are left.
    pub fn along(
        cluster: &'a Cluster,
        crd: Definition<'_>,
        route: &Route<'_>,
        stays: impl Fn(Version<'_>) -> bool,
        dry_run: bool,
    ) -> Self {
        let others = crd
            .versions()
            .filter(|version| crd.converts_by_webhook() && stays(*version));
        Self {
            lasting_versions: [crd.storage()]
                .into_iter()
                .chain(others)
                .map(|v| crd.api_version(v))
                .collect(),
            witnesses: route
                .witnesses
                .iter()
                .map(|version| resource(crd, *version))
                .collect(),
            ..Self::new(cluster, resource(crd, route.through), dry_run)
        }
    }

    /// Merges what `edit` makes of the live object into its metadata, under a resourceVersion lock. Each attempt starts
    /// from a fresh read. The answer is false if the object is gone, or `edit` found nothing to do.
    pub async fn rewrite(
        &self,
        [namespace, name]: [&str; 2],
        edit: impl Fn(&str) -> Result<Option<Value>>,
    ) -> Result<bool> {
        let object = Address {
            resource: &self.resource,
            namespace,
            name,
        };
        let Some(stored) = self.edit(object, edit).await? else {
            return Ok(false);
        };
        let disown = |live: &str| {
            let entries = entries::without_our_defaults(&metadata_of(live)?["managedFields"]);
            Ok(entries.map(|entries| json!({"managedFields": entries})))
        };
        if self.is_custom() && !self.dry_run && disown(&stored)?.is_some() {
            self.edit(object, disown).await?;
        }
        Ok(true)
    }

    fn is_custom(&self) -> bool {
        !self.resource.kind().is_built_in()
    }

    async fn edit(
        &self,
        object: Address<'_>,
        edit: impl Fn(&str) -> Result<Option<Value>>,
    ) -> Result<Option<String>> {
        for attempt in 0..ATTEMPTS {
            tokio::time::sleep(Duration::from_millis(25) * attempt).await;
            let Some(live) = self.cluster.get(object).await? else {
                return Ok(None);
            };
            let Some(changes) = edit(&live)? else {
                return Ok(None);
            };
            let patch = self.patch(&metadata_of(&live)?, changes);
            if self.is_custom() {
                let Some(rehearsed) = self.rehearse(object, &live, &patch).await? else {
                    continue;
                };
                if self.dry_run {
                    return Ok(Some(rehearsed));
                }
            }
            if let Some(stored) = self.send(object, &patch, self.dry_run).await? {
                return Ok(Some(stored));
            }
        }
        bail!("it changed, or the API server refused it, in each of {ATTEMPTS} attempts")
    }

    fn patch(&self, live: &Value, mut changes: Value) -> Value {
        let entries = changes
            .get("managedFields")
            .unwrap_or(&live["managedFields"]);
        if let Some(entries) = entries::relabelled(entries, &self.lasting_versions) {
            changes["managedFields"] = entries;
        }
        changes["resourceVersion"] = live["resourceVersion"].clone();
        json!({"metadata": changes})
    }

    /// What the patch would store, or nothing if the object has changed since `live` was read.
    async fn rehearse(
        &self,
        object: Address<'_>,
        live: &str,
        patch: &Value,
    ) -> Result<Option<String>> {
        let Some(result) = self.send(object, patch, true).await? else {
            return Ok(None);
        };
        let has_entries =
            |text| metadata_of(text).map(|metadata| metadata["managedFields"].is_array());
        ensure!(
            has_entries(&result)? || !has_entries(live)?,
            "a write would erase its managedFields, since it does not fit the schema of a version that they name"
        );
        if !self.allow_pruning {
            keeps_all(live, &result, object.resource)?;
            for resource in &self.witnesses {
                let object = Address { resource, ..object };
                let Some(live) = self.cluster.get(object).await? else {
                    return Ok(None);
                };
                let Some(result) = self.send(object, patch, true).await? else {
                    return Ok(None);
                };
                keeps_all(&live, &result, resource)?;
            }
        }
        Ok(Some(result))
    }

    /// Nothing after a 409 or a 404. A webhook can answer those as well, so only a fresh read tells what they mean.
    async fn send(
        &self,
        object: Address<'_>,
        patch: &Value,
        dry_run: bool,
    ) -> Result<Option<String>> {
        Ok(self
            .cluster
            .patch_and_read(
                object,
                patch,
                PatchOptions {
                    dry_run,
                    status: false,
                },
            )
            .await?
            .1)
    }
}

fn metadata_of(object: &str) -> Result<Value> {
    Ok(serde_json::from_str(
        Document::parse(object)?.root().get("metadata").text(),
    )?)
}

fn keeps_all(before: &str, after: &str, resource: &Resource) -> Result<()> {
    match lost_field(
        Document::parse(before)?.root(),
        Document::parse(after)?.root(),
    ) {
        None => Ok(()),
        Some(field) => bail!(
            "a write would drop {field}, which {} shows; `gitops-guard migrate {resource} --allow-pruning` accepts that",
            resource.api_version
        ),
    }
}
