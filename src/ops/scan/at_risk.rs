//! The data that a GitOps tool could delete, and what the guard would say to that.

use std::collections::{HashMap, HashSet};
use std::fmt;

use serde::Serialize;

use crate::cluster::{Address, Cluster, Detail, Resource, Served};
use crate::gitops::owner;
use crate::object::text::object_name;
use crate::object::{Document, Json, Kind, managed};
use crate::output::{BAD, GOOD};
use crate::policy::{Audience, DELETIONS_KEY, DeletionMode, MODE_KEY, Mode, NamespaceLabels, Policy, Settings};
use crate::rules::data::{DATA_DELETION, Storage, Subject, has_crossplane_categories, loss, may_hold_data};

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

pub struct Surveyor<'a> {
    policy: &'a Policy,
    storage: Storage<'static>,
    /// The values of the guard's two labels, mode and deletions, by namespace.
    labels: HashMap<String, [Option<String>; 2]>,
}

impl<'a> Surveyor<'a> {
    /// What cannot be read counts as data. The scan itself reports that, where it is within its scope.
    pub async fn new(cluster: &Cluster, policy: &'a Policy, namespace: Option<&str>) -> Self {
        let (mut storage, mut labels) = (Storage::default(), HashMap::new());
        let volumes = Resource::new("v1", Kind::VOLUME.name, "persistentvolumes", false);
        _ = cluster.list(&volumes, None, Detail::Whole, |volume| storage.add(Kind::VOLUME, volume)).await;
        let claims = Resource::claims();
        let listed = cluster.list(&claims, namespace, Detail::Whole, |claim| storage.add(Kind::CLAIM, claim)).await;
        storage.may_lack_claims = listed.is_err();

        let resource = &Resource::new("v1", Kind::NAMESPACE.name, "namespaces", false);
        let mut note = |namespace: Json<'_>| {
            let values = namespace.at("metadata.labels").pick([MODE_KEY, DELETIONS_KEY]);
            labels.insert(namespace.at("metadata.name").string().into(), values.map(|it| it.as_str().map(Into::into)));
        };
        match namespace {
            None => _ = cluster.list(resource, None, Detail::Metadata, note).await,
            Some(name) => {
                let text = cluster.get(Address { resource, namespace: "", name }).await.ok().flatten();
                text.iter().flat_map(|text| Document::parse(text)).for_each(|document| note(document.root()));
            }
        }
        Self { policy, storage, labels }
    }

    pub fn needs_whole_object(&self, kind: &Served) -> bool {
        may_hold_data(self.policy, kind.resource.kind()) || has_crossplane_categories(&kind.categories)
    }

    /// Whether [`Self::assess`] can find anything in this kind.
    pub fn concerns(&self, kind: &Served) -> bool {
        let owners: HashSet<_> =
            self.storage.owners().into_iter().map(|(api, name)| Kind::with_version(api, name).0).collect();
        self.needs_whole_object(kind) || owners.contains(&kind.resource.kind())
    }

    pub fn assess(&self, served: &Served, object: Json<'_>) -> Option<AtRisk> {
        let (kind, metadata) = (served.resource.kind(), object.get("metadata"));
        let [namespace, name] = metadata.pick(["namespace", "name"]).map(|part| part.string().into_owned());
        let writers = managed::entries(metadata);
        let by_manager = writers.iter().any(|entry| self.policy.managers.is_field_manager(&entry.manager));
        let by_helm = writers.iter().any(|entry| entry.manager == "helm");
        // Controllers copy a tool's labels to what they create, so those count only where there is nothing better.
        let is_synced = by_manager || by_helm || (writers.is_empty() && owner(metadata).is_some());
        if !is_synced || metadata.get("deletionTimestamp").is_present() {
            return None;
        }
        let crossplane_managed = has_crossplane_categories(&served.categories);
        let loss =
            loss(self.policy, Some(&self.storage), Subject { crossplane_managed, ..Subject::new(kind, object) })?;

        let scope = if kind == Kind::NAMESPACE { &name } else { &namespace };
        let labels = self
            .labels
            .get(scope)
            .map(|[mode, deletions]| NamespaceLabels { mode: mode.as_deref(), deletions: deletions.as_deref() });
        let settings = Settings::new(self.policy, kind, scope, labels.unwrap_or_default(), metadata);
        let is_stranger = by_helm && !by_manager && self.policy.deletions.applies_to == Audience::Gitops;
        let protection = match (settings.mode(&DATA_DELETION), loss.mode(&settings)) {
            _ if is_stranger || self.policy.excludes(kind, scope) => Protection::Ignored,
            (Mode::Off, _) => Protection::Ignored,
            (Mode::Audit, _) | (_, DeletionMode::Warn) => Protection::Warned,
            (_, DeletionMode::Allow) => Protection::Allowed,
            (_, DeletionMode::Protect) => Protection::Protected,
        };
        Some(AtRisk {
            owner: owner(metadata),
            api_version: served.resource.api_version.clone(),
            kind: kind.name.to_owned(),
            destroys: loss.to_string(),
            protection,
            prune_disabled: is_spared_from_prunes(metadata),
            namespace,
            name,
        })
    }
}

fn is_spared_from_prunes(metadata: Json<'_>) -> bool {
    let [labels, annotations] = metadata.pick(["labels", "annotations"]);
    let by_flux =
        |marks: Json<'_>| marks.get("kustomize.toolkit.fluxcd.io/prune").string().eq_ignore_ascii_case("disabled");
    let argo_options = annotations.get("argocd.argoproj.io/sync-options").string();
    by_flux(labels)
        || by_flux(annotations)
        || argo_options.split(',').any(|option| option.trim() == "Prune=false")
        || annotations.get("helm.sh/resource-policy").is("keep")
}

impl AtRisk {
    pub fn crd_name(&self) -> Option<&str> {
        (Kind::with_version(&self.api_version, &self.kind).0 == Kind::CRD).then_some(&self.name)
    }
}

impl fmt::Display for AtRisk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (style, verdict, reason) = match self.protection {
            Protection::Protected => (GOOD, "protected", "the guard refuses the delete"),
            Protection::Warned => (BAD, "not protected", "the guard only reports the delete"),
            Protection::Allowed => (BAD, "not protected", "someone has said that it may go"),
            Protection::Ignored => (BAD, "not protected", "the guard's settings leave it, or its tool, out"),
        };
        let spared = if self.prune_disabled { "; its tool is told not to prune it" } else { "" };
        let object = object_name(&self.kind, &self.namespace, &self.name);
        writeln!(f, "  {object}: a delete destroys {}\n    {style}{verdict}{style:#}: {reason}{spared}", self.destroys)
    }
}
