//! The data that a GitOps tool could delete, and what the guard would say to that.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;

use serde::Serialize;

use super::released::Released;
use crate::cluster::{Address, Cluster, Detail, Resource, Served};
use crate::engine::{Action, ForeseenLoss, Knowledge, foresee_delete};
use crate::gitops::{is_spared_from_prunes, owner};
use crate::model::Sender;
use crate::object::text::{object_name, shell_word};
use crate::object::{Document, Json, Kind, managed};
use crate::output::{BAD, GOOD};
use crate::policy::{DELETIONS_KEY, Policy, Tool};
use crate::rules::data::{ClaimKey, Crossplane, Sight, claims_of_set, may_hold_data};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AtRisk {
    #[serde(skip)]
    pub owner: Option<String>,
    api_version: String,
    kind: String,
    namespace: String,
    name: String,
    destroys: String,
    protection: Protection,
    /// Whether the tool's own annotation spares it from a prune. A forced sync deletes it all the same.
    prune_disabled: bool,
}

/// What the guard does with a GitOps tool's delete.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Protection {
    Protected,
    Warned,
    Allowed,
    Ignored,
}

/// The cluster's storage, and the policy to judge it by.
pub struct Inventory<'a> {
    policy: &'a Policy,
    /// Those whose deletes the API server does not send to the guard.
    skipped_namespaces: &'a [String],
    knowledge: Knowledge,
    /// The claims that a synced `StatefulSet` made, with what syncs that.
    claims_of_sets: HashMap<ClaimKey, Option<String>>,
    pub released: Vec<Released>,
}

impl<'a> Inventory<'a> {
    /// What cannot be read counts as data. The scan itself reports that, where it is within its scope.
    pub async fn new(
        cluster: &Cluster,
        policy: &'a Policy,
        skipped_namespaces: &'a [String],
        namespace: Option<&str>,
        kinds: &[Served],
    ) -> Self {
        let (mut knowledge, mut released) = (Knowledge::empty(), Vec::new());
        knowledge.now = Some(jiff::Timestamp::now());
        kinds
            .iter()
            .for_each(|kind| knowledge.categorize(kind.resource.kind(), &kind.categories));
        let volumes = Resource::volumes();
        let note = |volume: Json<'_>| {
            knowledge.add(Kind::VOLUME, volume);
            released.extend(Released::of(volume, namespace));
        };
        _ = cluster.list(&volumes, None, Detail::Whole, note).await;
        let claims = Resource::claims();
        if cluster
            .list(&claims, namespace, Detail::Whole, |claim| {
                knowledge.add(Kind::CLAIM, claim)
            })
            .await
            .is_ok()
        {
            knowledge.claims_sight = Sight::Whole;
        }

        let resource = &Resource::new("v1", Kind::NAMESPACE.name, "namespaces", false);
        let mut note = |namespace: Json<'_>| knowledge.add(Kind::NAMESPACE, namespace);
        match namespace {
            None => _ = cluster.list(resource, None, Detail::Metadata, note).await,
            Some(name) => {
                let text = cluster
                    .get(Address {
                        resource,
                        namespace: "",
                        name,
                    })
                    .await
                    .ok()
                    .flatten();
                text.iter()
                    .flat_map(|text| Document::parse(text))
                    .for_each(|document| note(document.root()));
            }
        }

        let mut claims_of_sets = HashMap::new();
        let note = |set: Json<'_>| {
            let metadata = set.get("metadata");
            let claims = claims_of_set(knowledge.sources().storage, set)
                .filter(|_| is_synced(policy, metadata));
            claims_of_sets.extend(claims.map(|claim| (claim.clone(), owner(metadata))));
        };
        let sets = Resource::new("apps/v1", Kind::STATEFUL_SET.name, "statefulsets", true);
        _ = cluster.list(&sets, namespace, Detail::Whole, note).await;
        Self {
            policy,
            skipped_namespaces,
            knowledge,
            claims_of_sets,
            released,
        }
    }

    pub fn needs_whole_object(&self, kind: &Served) -> bool {
        may_hold_data(self.policy, kind.resource.kind())
            || Crossplane::of_categories(&kind.categories).is_some()
    }

    /// Whether an object of this kind can hold data without being marked.
    pub fn concerns(&self, kind: &Served) -> bool {
        let owners = self.knowledge.sources().storage.claims.owners();
        let owners: HashSet<_> = owners
            .into_iter()
            .map(|(api, name)| Kind::with_version(api, name).0)
            .collect();
        self.needs_whole_object(kind) || owners.contains(&kind.resource.kind())
    }

    pub fn assess(&self, served: &Served, object: Json<'_>) -> Option<AtRisk> {
        let (kind, metadata) = (served.resource.kind(), object.get("metadata"));
        let [namespace, name] = metadata
            .pick(["namespace", "name"])
            .map(|part| part.string().into_owned());
        let of_set = self
            .claims_of_sets
            .get(&((&namespace).into(), (&name).into()))
            .filter(|_| kind == Kind::CLAIM);
        let owner = if is_synced(self.policy, metadata) {
            owner(metadata)
        } else {
            of_set?.clone()
        };
        // Any service account counts if a GitOps tool wrote the object. With no record of that, take a known tool.
        let field_manager = if metadata.get("managedFields").is_blank() {
            Tool::OWN_FIELD_MANAGER
        } else {
            ""
        };
        let sender = Sender {
            user: "system:serviceaccount:gitops:tool".into(),
            field_manager: field_manager.into(),
            groups: Vec::new(),
        };
        let ForeseenLoss { destroys, action } =
            foresee_delete(self.policy, &self.knowledge, &sender, kind, object)?;
        let is_sent = !self
            .skipped_namespaces
            .contains(if kind == Kind::NAMESPACE {
                &name
            } else {
                &namespace
            });
        Some(AtRisk {
            owner,
            api_version: served.resource.api_version.clone(),
            kind: kind.name.to_owned(),
            destroys,
            protection: match action.filter(|_| is_sent) {
                None => Protection::Ignored,
                Some(Action::Denied) => Protection::Protected,
                Some(Action::Allowed) => Protection::Allowed,
                Some(_) => Protection::Warned,
            },
            prune_disabled: is_spared_from_prunes(metadata),
            namespace,
            name,
        })
    }
}

fn is_synced(policy: &Policy, metadata: Json<'_>) -> bool {
    let writers = managed::entries(metadata);
    writers.iter().any(|entry| policy.managers.is_field_manager(&entry.manager) || entry.manager == "helm")
        // Controllers copy a tool's labels to what they create, so those count only where there is nothing better.
        || (writers.is_empty() && owner(metadata).is_some())
}

/// The command after which the guard refuses none of these deletes.
pub fn allow_command(objects: &[AtRisk]) -> Option<String> {
    let mut by_namespace = BTreeMap::<&str, Vec<String>>::new();
    for object in objects
        .iter()
        .filter(|object| object.protection == Protection::Protected)
    {
        let target = [&object.kind().to_string().to_lowercase(), &object.name]
            .map(|word| shell_word(word))
            .join("/");
        by_namespace
            .entry(&object.namespace)
            .or_default()
            .push(target);
    }
    // kubectl ignores the namespace for a cluster-scoped object, so those join any other.
    if by_namespace.len() > 1
        && let Some(unscoped) = by_namespace.remove("")
    {
        by_namespace
            .values_mut()
            .take(1)
            .for_each(|targets| targets.extend_from_slice(&unscoped));
    }
    let command = |(namespace, targets): (&str, Vec<String>)| {
        let place = if namespace.is_empty() {
            String::new()
        } else {
            format!(" -n {}", shell_word(namespace))
        };
        format!(
            "kubectl annotate{place} {} {DELETIONS_KEY}=allow --overwrite",
            targets.join(" ")
        )
    };
    by_namespace
        .into_iter()
        .map(command)
        .reduce(|first, second| format!("{first} && {second}"))
}

impl AtRisk {
    fn kind(&self) -> Kind<'_> {
        Kind::with_version(&self.api_version, &self.kind).0
    }

    pub fn crd_name(&self) -> Option<&str> {
        (self.kind() == Kind::CRD).then_some(&self.name)
    }
}

impl fmt::Display for AtRisk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (style, verdict, reason) = match self.protection {
            Protection::Protected => (GOOD, "protected", "the guard refuses the delete"),
            Protection::Warned => (BAD, "not protected", "the guard only reports the delete"),
            Protection::Allowed => (BAD, "not protected", "someone has said that it may go"),
            Protection::Ignored => (
                BAD,
                "not protected",
                "the guard's settings leave it, or whoever wrote it, out",
            ),
        };
        let spared = if self.prune_disabled {
            "; its tool is told not to prune it"
        } else {
            ""
        };
        let object = object_name(&self.kind, &self.namespace, &self.name);
        writeln!(
            f,
            "  {object}: a delete destroys {}\n    {style}{verdict}{style:#}: {reason}{spared}",
            self.destroys
        )
    }
}
