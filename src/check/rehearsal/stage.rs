//! What the throwaway API server holds: namespaces, CRDs and earlier objects, and nothing that could steer it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::draft::sendable;
use crate::cluster::{Address, Cluster, Resource, Sending, Served, Throwaway, Verb};
use crate::object::Kind;

const PATIENCE: Duration = Duration::from_mins(1);
const POLL: Duration = Duration::from_millis(20);

pub struct Stage<'t> {
    server: &'t Throwaway,
    /// By API version and kind.
    resources: HashMap<(String, String), Resource>,
    namespaces: BTreeSet<String>,
    /// By name.
    definitions: BTreeMap<String, Definition>,
    writes: usize,
}

struct Definition {
    manifest: Value,
    /// As the API server has it, unless it was refused.
    stored: Option<Value>,
}

/// The API server calls the addresses in these, or answers by them. A namespace's labels choose the rules for its pods.
fn steers(kind: Kind<'_>) -> bool {
    let groups = [
        "admissionregistration",
        "apiregistration",
        "flowcontrol.apiserver",
        "internal.apiserver",
    ];
    kind.group
        .strip_suffix(".k8s.io")
        .is_some_and(|group| groups.contains(&group))
        || (kind.group == "networking.k8s.io" && ["ServiceCIDR", "IPAddress"].contains(&kind.name))
        || [Kind::NAMESPACE, Kind::CRD].contains(&kind)
}

impl<'t> Stage<'t> {
    pub async fn new(server: &'t Throwaway) -> Result<Self> {
        let (resources, namespaces, definitions) = Default::default();
        let mut stage = Self {
            server,
            resources,
            namespaces,
            definitions,
            writes: 0,
        };
        stage.discover().await?;
        Ok(stage)
    }

    pub fn cluster(&self) -> &'t Cluster {
        &self.server.cluster
    }

    pub fn resource(&self, manifest: &Value) -> Option<&Resource> {
        let [version, kind] =
            ["apiVersion", "kind"].map(|key| manifest[key].as_str().unwrap_or_default().to_owned());
        self.resources.get(&(version, kind))
    }

    /// The CRD of this one's name, as it is stored.
    pub fn definition(&self, crd: &Value) -> Option<&Value> {
        self.definitions.get(name_of(crd))?.stored.as_ref()
    }

    /// One whose name is invalid stays missing, and its objects are refused for that.
    pub async fn add_namespace(&mut self, name: &str) -> Result<()> {
        if self.namespaces.insert(name.to_owned()) {
            let address = Address {
                resource: &Resource::new("v1", "Namespace", "namespaces", false),
                namespace: "",
                name,
            };
            let sending = Sending {
                verb: Verb::Create,
                field_manager: "gitops-guard",
                user: None,
            };
            drop(
                self.server
                    .store(address, &json!({"metadata": {"name": name}}), sending)
                    .await?,
            );
        }
        Ok(())
    }

    /// Gives the object as it is stored, if it is.
    pub async fn store(
        &self,
        address: Address<'_>,
        body: &Value,
        field_manager: &str,
    ) -> Result<Option<Value>> {
        let kind = address.resource.kind();
        if steers(kind) {
            return Ok(None);
        }
        let mut body = body.clone();
        json_patch::merge(&mut body, &json!({"metadata": {"finalizers": null}}));
        let sending = |verb| Sending {
            verb,
            field_manager,
            user: None,
        };
        let stored = match self
            .server
            .store(address, &body, sending(Verb::Apply { force: true }))
            .await?
        {
            // A create takes what an apply does not, such as a variable that is set twice.
            Err(_) => {
                self.server
                    .store(address, &body, sending(Verb::Create))
                    .await?
            }
            stored => stored,
        };
        if kind == Kind::CLAIM && stored.is_ok() {
            let bound = json!({"status": {"phase": "Bound", "capacity": body["spec"]["resources"]["requests"]}});
            return Ok(self
                .server
                .store(address, &bound, sending(Verb::MergeStatus))
                .await?
                .ok());
        }
        Ok(stored.ok())
    }

    /// Leaves these CRDs and no others, each with no history.
    pub async fn reset_definitions(
        &mut self,
        wanted: &BTreeMap<&str, (&Value, &str)>,
    ) -> Result<()> {
        let is_kept = |name: &str, it: &Definition| {
            let versions = it
                .stored
                .as_ref()
                .and_then(|crd| crd["status"]["storedVersions"].as_array());
            wanted
                .get(name)
                .is_some_and(|(crd, _)| it.manifest == **crd)
                && versions.is_none_or(|all| all.len() == 1)
        };
        let stale: Vec<_> = self
            .definitions
            .extract_if(.., |name, it| !is_kept(name, it))
            .collect();
        for (name, _) in stale {
            self.remove_definition(&name).await?;
        }
        self.define(wanted).await
    }

    /// Each CRD comes with its field manager. The objects of one that is updated stay.
    pub async fn define(&mut self, wanted: &BTreeMap<&str, (&Value, &str)>) -> Result<()> {
        let (crds, mut awaited) = (Resource::crds(), Vec::new());
        for (name, (crd, field_manager)) in wanted {
            if self
                .definitions
                .get(*name)
                .is_some_and(|it| it.manifest == **crd)
            {
                continue;
            }
            // Discovery shows the category once the API server goes by this very version of the CRD.
            self.writes += 1;
            let (mark, mut body) = (format!("rehearsal-{}", self.writes), sendable(crd, None));
            let names = json!({"categories": [mark], "shortNames": null});
            let harmless = json!({"metadata": {"finalizers": null}, "spec": {"conversion": null, "names": names}});
            json_patch::merge(&mut body, &harmless);
            let (address, server) = (
                Address {
                    resource: &crds,
                    namespace: "",
                    name,
                },
                self.server,
            );
            let store = |verb| {
                server.store(
                    address,
                    &body,
                    Sending {
                        verb,
                        field_manager,
                        user: None,
                    },
                )
            };
            let mut stored = store(Verb::Apply { force: true }).await?.ok();
            if stored.is_none() {
                self.remove_definition(name).await?;
                stored = store(Verb::Create).await?.ok();
            }
            let mut versions = body["spec"]["versions"].as_array().into_iter().flatten();
            let is_custom =
                !Kind::new(body["spec"]["group"].as_str().unwrap_or_default(), "").is_built_in();
            if stored.is_some() && is_custom && versions.any(|version| version["served"] == true) {
                awaited.push((name, mark));
            }
            self.definitions.insert(
                (*name).to_owned(),
                Definition {
                    manifest: (*crd).clone(),
                    stored,
                },
            );
        }
        let started = Instant::now();
        while let Some((name, _)) = awaited.first() {
            ensure!(
                started.elapsed() < PATIENCE,
                "the API server does not serve the CRD {name}; its names may be taken"
            );
            tokio::time::sleep(POLL).await;
            let served = self.discover().await?;
            awaited.retain(|(_, mark)| !served.iter().any(|kind| kind.categories.contains(mark)));
        }
        Ok(())
    }

    async fn remove_definition(&mut self, name: &str) -> Result<()> {
        let (address, started) = (
            Address {
                resource: &Resource::crds(),
                namespace: "",
                name,
            },
            Instant::now(),
        );
        if self
            .cluster()
            .get(address)
            .await
            .is_ok_and(|crd| crd.is_some())
        {
            self.cluster().delete(address).await?;
            while self.cluster().get(address).await?.is_some() {
                ensure!(
                    started.elapsed() < PATIENCE,
                    "the API server does not let go of the CRD {name}"
                );
                tokio::time::sleep(POLL).await;
            }
        }
        self.resources
            .retain(|_, resource| resource.to_string() != name || resource.kind().is_built_in());
        Ok(())
    }

    async fn discover(&mut self) -> Result<Vec<Served>> {
        let (served, _) = self.cluster().discover().await?;
        let versions = served.iter().flat_map(|kind| {
            kind.api_versions
                .iter()
                .map(|version| (version, &kind.resource))
        });
        let entry = |(version, resource): (&String, &Resource)| {
            let versioned = Resource {
                api_version: version.clone(),
                ..resource.clone()
            };
            ((version.clone(), resource.kind_name.clone()), versioned)
        };
        self.resources = versions.map(entry).collect();
        Ok(served)
    }
}

pub fn name_of(manifest: &Value) -> &str {
    manifest["metadata"]["name"].as_str().unwrap_or_default()
}
