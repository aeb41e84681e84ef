//! A Kubernetes object as its GitOps tool would send it. Jobs produce these, and `check` compares them.
//!
//! A *root* is a unit of rendering, such as a Flux Kustomization or a chart.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::gitops::flux::INPUT_PROVIDER;
use crate::gitops::{Metadata, non_empty_or, read_lenient};
use crate::manifest::{Identity, Manifest};
use crate::object::Kind;
use crate::repo::KindAndName;

/// The built-in kinds that have no namespace. Every other kind is assumed to have one, as kustomize assumes too.
const CLUSTER_SCOPED: &str = "APIService CSIDriver CSINode CertificateSigningRequest ClusterRole ClusterRoleBinding \
    ClusterTrustBundle CustomResourceDefinition DeviceClass FlowSchema IPAddress IngressClass MutatingAdmissionPolicy \
    MutatingAdmissionPolicyBinding MutatingWebhookConfiguration Namespace Node PersistentVolume PriorityClass \
    PriorityLevelConfiguration ResourceSlice RuntimeClass ServiceCIDR StorageClass ValidatingAdmissionPolicy \
    ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration VolumeAttachment VolumeAttributesClass";

/// The shortest Secret value to look for in names. A shorter value, such as `1`, would be found in almost every name.
const MIN_SECRET_LENGTH: usize = 3;

#[derive(Clone, Debug)]
pub struct Object {
    pub identity: Identity,
    pub value: Value,
    /// Where the object is written. This is `None` for an object that a program printed.
    pub source: Option<SourceManifest>,
    /// Whether the object comes from a chart's `crds` folder, from which Helm deletes nothing.
    pub is_from_crds_folder: bool,
    /// The values of Secrets that went into the object, in any form and by way of any other object.
    pub(super) secrets: BTreeSet<String>,
}

#[derive(Clone, Debug)]
pub struct SourceManifest {
    pub file: PathBuf,
    /// The position among the manifests of that file.
    pub index: usize,
}

impl Object {
    /// Builds an object from a manifest. `added` has the namespace for an object that names none, and Flux's common
    /// labels and annotations.
    pub(super) fn new(manifest: &Manifest, added: &Metadata) -> Self {
        let mut identity = manifest.identity.clone();
        if identity.name.is_empty() {
            // The API server completes such a name, so only the `generateName` prefix identifies the object.
            let prefix = manifest.text_at(&["metadata", "generateName"]);
            identity.name = String::from(prefix.unwrap_or_default());
        }
        identity.namespace = if is_cluster_scoped(identity.kind()) {
            String::new()
        } else {
            non_empty_or(&identity.namespace, &added.namespace).to_owned()
        };

        let mut value = manifest.to_value();
        let metadata = &mut value["metadata"];
        set_namespace(metadata, &identity.namespace);
        add_entries(metadata, "labels", &added.labels);
        add_entries(metadata, "annotations", &added.annotations);
        Self {
            identity,
            value,
            source: None,
            is_from_crds_folder: false,
            secrets: BTreeSet::new(),
        }
    }

    /// Gives the object another name and namespace.
    pub(super) fn rename(&mut self, identity: Identity) {
        let has_generated_name = self.value["metadata"]["name"].is_null();
        if !has_generated_name {
            self.value["metadata"]["name"] = identity.name.as_str().into();
            self.identity.name = identity.name;
        }
        if !is_cluster_scoped(self.identity.kind()) {
            set_namespace(&mut self.value["metadata"], &identity.namespace);
            self.identity.namespace = identity.namespace;
        }
    }

    pub fn api_version(&self) -> &str {
        self.value["apiVersion"].as_str().unwrap_or_default()
    }

    /// Reads `spec` into a type. A field of the wrong shape counts as left out.
    pub(super) fn spec<'a, T: Deserialize<'a> + Default>(&'a self) -> T {
        read_lenient(&self.value["spec"])
    }

    /// If the object is a CRD, the kind that it defines.
    pub fn defines(&self) -> Option<Kind<'_>> {
        if self.identity.kind() != Kind::CRD {
            return None;
        }
        let spec = &self.value["spec"];
        let group = spec["group"].as_str()?;
        let kind = spec["names"]["kind"].as_str()?;
        Some(Kind::new(group, kind))
    }

    /// Whether a Secret's value was used to render the object. If so, none of the object's values may be shown, since a
    /// template can turn a Secret's value into anything.
    pub fn is_fed_by_secret(&self) -> bool {
        !self.secrets.is_empty()
    }

    /// Whether `name`, which is a name or a key of this object, contains a Secret's value and so must be hidden. Other
    /// names and keys are shown even if a Secret was used, since a finding would be useless without them.
    pub fn reveals_secret(&self, name: &str) -> bool {
        self.secrets
            .iter()
            .any(|secret| secret.len() >= MIN_SECRET_LENGTH && name.contains(secret))
    }

    /// The identity for a message, without the parts that hold the value of a Secret.
    pub fn shown(&self) -> Identity {
        let mut shown = self.identity.clone();
        for part in [&mut shown.kind, &mut shown.namespace, &mut shown.name] {
            if self.reveals_secret(part) {
                "(from a Secret)".clone_into(part);
            }
        }
        shown
    }

    /// The names by which a root can refer to this object, as in `sourceRef` or `valuesFrom`. Most objects have none.
    pub(super) fn reference_names(&self) -> Vec<KindAndName<'_>> {
        let Identity {
            group, kind, name, ..
        } = &self.identity;
        match (group.as_str(), kind.as_str()) {
            ("source.toolkit.fluxcd.io", _)
            | ("", "ConfigMap" | "Secret")
            | ("fluxcd.controlplane.io", INPUT_PROVIDER) => vec![KindAndName { kind, name }],
            ("source.extensions.fluxcd.io", "ArtifactGenerator") => self.generated_artifacts(),
            _ => Vec::new(),
        }
    }

    fn generated_artifacts(&self) -> Vec<KindAndName<'_>> {
        let Some(artifacts) = self.value["spec"]["artifacts"].as_array() else {
            return Vec::new();
        };
        artifacts
            .iter()
            .filter_map(|artifact| artifact["name"].as_str())
            .map(|name| KindAndName {
                kind: "ExternalArtifact",
                name,
            })
            .collect()
    }
}

/// Equality ignores `source`, since the file that holds an object makes no difference to the cluster.
impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value && self.secrets == other.secrets
    }
}

fn is_cluster_scoped(kind: Kind<'_>) -> bool {
    kind.is_built_in() && CLUSTER_SCOPED.split(' ').any(|name| name == kind.name)
}

/// Sets `metadata.namespace`. An empty namespace removes the field.
fn set_namespace(metadata: &mut Value, namespace: &str) {
    let merge_patch = if namespace.is_empty() {
        json!({"namespace": null})
    } else {
        json!({"namespace": namespace})
    };
    json_patch::merge(metadata, &merge_patch);
}

fn add_entries(metadata: &mut Value, field: &str, entries: &BTreeMap<String, String>) {
    if !entries.is_empty() {
        json_patch::merge(&mut metadata[field], &json!(entries));
    }
}
