//! Fills the throwaway API server with what the dry runs of the `throwaway` module need: namespaces, CRDs and earlier
//! objects.
//!
//! The manifests come from a pull request, which is not trusted. So nothing is stored that would make the API server
//! make network requests, or change how it validates other objects.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::Namespace;
use serde_json::{Value, json};

use super::body::sendable;
use crate::cluster::{
    Address, Cluster, Resource, ServedKind, ThrowawayCluster, Verb, WriteOptions,
};
use crate::object::Kind;

/// How long the API server may take to serve a CRD, or to delete one.
const CRD_TIMEOUT: Duration = Duration::from_mins(1);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// The CRDs that the API server should have, by name.
pub type WantedCrds<'a> = BTreeMap<&'a str, WantedCrd<'a>>;

#[derive(Clone, Copy)]
pub struct WantedCrd<'a> {
    pub manifest: &'a Value,
    pub field_manager: &'a str,
}

/// What has been stored in the throwaway API server, and what it serves.
pub struct ServerContents<'s> {
    server: &'s ThrowawayCluster,
    resources: HashMap<TypeMeta, Resource>,
    namespaces: BTreeSet<String>,
    /// The keys are the names of the CRDs.
    crds: BTreeMap<String, InstalledCrd>,
    /// How many times a CRD has been written. It makes the marker of each write unique.
    crd_writes: usize,
}

#[derive(PartialEq, Eq, Hash)]
struct TypeMeta {
    api_version: String,
    kind: String,
}

struct InstalledCrd {
    manifest: Value,
    /// The CRD as the API server has it, or `None` if it was refused.
    stored: Option<Value>,
}

/// A CRD that has been stored, and may not be served yet.
struct PendingCrd<'a> {
    name: &'a str,
    /// A category that only this write of the CRD has. Once API discovery lists the category, this version of the CRD
    /// is being served.
    marker: String,
}

impl<'s> ServerContents<'s> {
    pub async fn new(server: &'s ThrowawayCluster) -> Result<Self> {
        let mut contents = Self {
            server,
            resources: HashMap::new(),
            namespaces: BTreeSet::new(),
            crds: BTreeMap::new(),
            crd_writes: 0,
        };
        contents.discover().await?;
        Ok(contents)
    }

    pub fn cluster(&self) -> &'s Cluster {
        &self.server.cluster
    }

    /// Returns the resource that serves this manifest's API version and kind.
    pub fn resource_for(&self, manifest: &Value) -> Option<&Resource> {
        self.resources.get(&TypeMeta {
            api_version: manifest["apiVersion"].as_str()?.to_owned(),
            kind: manifest["kind"].as_str()?.to_owned(),
        })
    }

    /// Returns the stored CRD that has the same name as this manifest.
    pub fn stored_crd(&self, manifest: &Value) -> Option<&Value> {
        self.crds.get(name_of(manifest))?.stored.as_ref()
    }

    /// Creates the namespace unless that was already tried. If its name is invalid it stays missing, and the dry runs
    /// of its objects are refused.
    pub async fn add_namespace(&mut self, name: &str) -> Result<()> {
        if self.namespaces.insert(name.to_owned()) {
            let resource = Resource::of::<Namespace>();
            let address = cluster_scoped(&resource, name);
            let body = json!({"metadata": {"name": name}});
            self.write(Verb::Create, address, &body, "gitops-guard")
                .await?;
        }
        Ok(())
    }

    /// Stores an earlier object and returns it as stored. Returns `None` if it is unsafe to store, or refused.
    pub async fn store_object(
        &self,
        address: Address<'_>,
        body: &Value,
        field_manager: &str,
    ) -> Result<Option<Value>> {
        let kind = address.resource.kind();
        if configures_api_server(kind) {
            return Ok(None);
        }
        // Strip the finalizers. The object has to be deleted after its dry run, and no controller runs here to remove
        // them.
        let mut body = body.clone();
        json_patch::merge(&mut body, &json!({"metadata": {"finalizers": null}}));

        let mut stored = self
            .write(Verb::Apply { force: true }, address, &body, field_manager)
            .await?;
        if stored.is_none() {
            // A create accepts some things that an apply does not, such as an environment variable that is set twice.
            stored = self
                .write(Verb::Create, address, &body, field_manager)
                .await?;
        }
        if kind == Kind::CLAIM && stored.is_some() {
            // Mark the claim as Bound. Only a bound claim may be expanded, and no controller runs here to bind it.
            let capacity = &body["spec"]["resources"]["requests"];
            let bound = json!({"status": {"phase": "Bound", "capacity": capacity}});
            stored = self
                .write(Verb::MergeStatus, address, &bound, field_manager)
                .await?;
        }
        Ok(stored)
    }

    /// Leaves the API server with these CRDs and no others, each with no trace of an earlier version.
    pub async fn reset_crds(&mut self, wanted: &WantedCrds<'_>) -> Result<()> {
        let mut stale_names = Vec::new();
        for (name, installed) in &self.crds {
            let is_wanted = wanted
                .get(name.as_str())
                .is_some_and(|crd| *crd.manifest == installed.manifest);
            if !is_wanted || installed.has_several_stored_versions() {
                stale_names.push(name.clone());
            }
        }
        for name in stale_names {
            self.crds.remove(&name);
            self.delete_crd(&name).await?;
        }
        self.install_crds(wanted).await
    }

    /// Creates or updates these CRDs, and waits until they are served. The objects of an updated CRD stay.
    pub async fn install_crds(&mut self, wanted: &WantedCrds<'_>) -> Result<()> {
        let mut pending = Vec::new();
        for (&name, &crd) in wanted {
            let is_installed = self
                .crds
                .get(name)
                .is_some_and(|installed| installed.manifest == *crd.manifest);
            if is_installed {
                continue;
            }
            self.crd_writes += 1;
            let marker = format!("rehearsal-{}", self.crd_writes);
            let stored = self.store_crd(name, crd, &marker).await?;
            if stored.is_some() && appears_in_discovery(crd.manifest) {
                pending.push(PendingCrd { name, marker });
            }
            let manifest = crd.manifest.clone();
            self.crds
                .insert(name.to_owned(), InstalledCrd { manifest, stored });
        }
        self.wait_until_served(pending).await
    }

    async fn store_crd(
        &mut self,
        name: &str,
        crd: WantedCrd<'_>,
        marker: &str,
    ) -> Result<Option<Value>> {
        let resource = Resource::crds();
        let address = cluster_scoped(&resource, name);
        let mut body = sendable(crd.manifest, address);
        // Strip the conversion webhook and the short names. The API server would call the webhook, and a short name
        // could clash with that of another CRD.
        let changes = json!({
            "metadata": {"finalizers": null},
            "spec": {"conversion": null, "names": {"categories": [marker], "shortNames": null}},
        });
        json_patch::merge(&mut body, &changes);

        let updated = self
            .write(
                Verb::Apply { force: true },
                address,
                &body,
                crd.field_manager,
            )
            .await?;
        if updated.is_some() {
            return Ok(updated);
        }
        // The update was refused, which the dry run of the CRD itself reports. Recreate the CRD, so that its objects
        // can still be tested.
        self.delete_crd(name).await?;
        self.write(Verb::Create, address, &body, crd.field_manager)
            .await
    }

    async fn wait_until_served(&mut self, mut pending: Vec<PendingCrd<'_>>) -> Result<()> {
        let started = Instant::now();
        while let Some(PendingCrd { name, .. }) = pending.first() {
            ensure!(
                started.elapsed() < CRD_TIMEOUT,
                "the API server does not serve the CRD {name}; its names may be taken"
            );
            tokio::time::sleep(POLL_INTERVAL).await;
            let served = self.discover().await?;
            pending.retain(|crd| {
                !served
                    .iter()
                    .any(|kind| kind.categories.contains(&crd.marker))
            });
        }
        Ok(())
    }

    async fn delete_crd(&mut self, name: &str) -> Result<()> {
        let cluster = self.cluster();
        let resource = Resource::crds();
        let address = cluster_scoped(&resource, name);
        // An error is ignored here: the request fails for an invalid name, and then there is no CRD to delete.
        if let Ok(Some(_)) = cluster.get(address).await {
            let started = Instant::now();
            cluster.delete(address).await?;
            while cluster.get(address).await?.is_some() {
                ensure!(
                    started.elapsed() < CRD_TIMEOUT,
                    "the API server has not finished deleting the CRD {name}"
                );
                tokio::time::sleep(POLL_INTERVAL).await;
            }
        }
        self.resources
            .retain(|_, resource| resource.kind().is_built_in() || resource.to_string() != name);
        Ok(())
    }

    /// Runs API discovery again, and records the resources that are served.
    async fn discover(&mut self) -> Result<Vec<ServedKind>> {
        let served = self.cluster().discovery().await?.kinds;
        self.resources.clear();
        for kind in &served {
            for api_version in &kind.api_versions {
                let type_meta = TypeMeta {
                    api_version: api_version.clone(),
                    kind: kind.resource.kind_name.clone(),
                };
                let resource = Resource {
                    api_version: api_version.clone(),
                    ..kind.resource.clone()
                };
                self.resources.insert(type_meta, resource);
            }
        }
        Ok(served)
    }

    /// Sends a real write. It returns the stored object, or `None` if the API server refuses it.
    async fn write(
        &self,
        verb: Verb,
        address: Address<'_>,
        body: &Value,
        field_manager: &str,
    ) -> Result<Option<Value>> {
        let options = WriteOptions {
            verb,
            field_manager,
            user: None,
        };
        let answer = self.server.store(address, body, options).await?;
        Ok(answer.ok())
    }
}

impl InstalledCrd {
    fn has_several_stored_versions(&self) -> bool {
        let Some(stored) = &self.stored else {
            return false;
        };
        let versions = stored["status"]["storedVersions"].as_array();
        versions.is_some_and(|versions| versions.len() > 1)
    }
}

pub fn name_of(manifest: &Value) -> &str {
    manifest["metadata"]["name"].as_str().unwrap_or_default()
}

fn cluster_scoped<'a>(resource: &'a Resource, name: &'a str) -> Address<'a> {
    Address {
        resource,
        namespace: "",
        name,
    }
}

/// Whether a stored object of this kind would make the API server call an address, or change how it handles other
/// objects.
fn configures_api_server(kind: Kind<'_>) -> bool {
    match kind.group {
        "admissionregistration.k8s.io"
        | "apiregistration.k8s.io"
        | "flowcontrol.apiserver.k8s.io"
        | "internal.apiserver.k8s.io" => true,
        "networking.k8s.io" => matches!(kind.name, "ServiceCIDR" | "IPAddress"),
        // A namespace's labels choose the Pod Security rules for its pods. Namespaces and CRDs are stored by
        // `add_namespace` and `install_crds` instead.
        _ => kind == Kind::NAMESPACE || kind == Kind::CRD,
    }
}

/// Whether API discovery will list the CRD. It never lists one that has no served version, or one in a group that
/// Kubernetes serves itself.
fn appears_in_discovery(crd: &Value) -> bool {
    let group = crd["spec"]["group"].as_str().unwrap_or_default();
    let Some(versions) = crd["spec"]["versions"].as_array() else {
        return false;
    };
    !Kind::new(group, "").is_built_in() && versions.iter().any(|version| version["served"] == true)
}
