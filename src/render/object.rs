//! An object as its tool would send it.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::gitops::flux::INPUT_PROVIDER;
use crate::gitops::{Metadata, or};
use crate::manifest::{Identity, Manifest};
use crate::object::Kind;

/// The built-in kinds that have no namespace. For others, kustomize too assumes that they have one.
const CLUSTER_SCOPED: &str = "APIService CSIDriver CSINode CertificateSigningRequest ClusterRole ClusterRoleBinding \
    ClusterTrustBundle CustomResourceDefinition DeviceClass FlowSchema IPAddress IngressClass MutatingAdmissionPolicy \
    MutatingAdmissionPolicyBinding MutatingWebhookConfiguration Namespace Node PersistentVolume PriorityClass \
    PriorityLevelConfiguration ResourceSlice RuntimeClass ServiceCIDR StorageClass ValidatingAdmissionPolicy \
    ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration VolumeAttachment VolumeAttributesClass";

/// Shorter values, such as `1`, would be found in every name.
const MIN_SECRET_LENGTH: usize = 3;

#[derive(Clone, Debug)]
pub struct Object {
    pub identity: Identity,
    pub value: Value,
    /// Its file and its place among the manifests there, if no program has had a hand in it.
    pub source: Option<SourceManifest>,
    // TRANSITION: use source
    pub written_at: Option<(PathBuf, usize)>,
    /// Whether it comes from a chart's `crds` folder, from which Helm deletes nothing.
    pub is_from_crds_folder: bool,
    /// The values of Secrets that went into it, in any form and by way of any other object.
    pub(super) secrets: BTreeSet<String>,
}

#[derive(Clone, Debug)]
pub struct SourceManifest {
    pub file: PathBuf,
    pub index: usize,
}

impl Object {
    /// `added` has the namespace for an object that names none, and Flux's common labels and annotations.
    pub(super) fn new(manifest: &Manifest, added: &Metadata) -> Self {
        let (mut identity, mut value) = (manifest.identity.clone(), manifest.to_value());
        // Its prefix is all that tells such an object from the others.
        identity.name = or(
            &identity.name,
            manifest
                .text_at(&["metadata", "generateName"])
                .unwrap_or_default(),
        )
        .into();
        let is_cluster_scoped = identity.kind().is_built_in()
            && CLUSTER_SCOPED.split(' ').any(|kind| kind == identity.kind);
        if is_cluster_scoped {
            ""
        } else {
            or(&manifest.identity.namespace, &added.namespace)
        }
        .clone_into(&mut identity.namespace);
        let namespace = Some(&identity.namespace).filter(|namespace| !namespace.is_empty());
        json_patch::merge(&mut value["metadata"], &json!({"namespace": namespace}));
        for (part, pairs) in [
            ("labels", &added.labels),
            ("annotations", &added.annotations),
        ] {
            if !pairs.is_empty() {
                json_patch::merge(&mut value["metadata"][part], &json!(pairs));
            }
        }
        Self {
            identity,
            value,
            source: None,
            written_at: None,
            is_from_crds_folder: false,
            secrets: BTreeSet::new(),
        }
    }

    pub fn api_version(&self) -> &str {
        self.value["apiVersion"].as_str().unwrap_or_default()
    }

    /// For a CRD, the kind of its objects.
    pub fn defines(&self) -> Option<Kind<'_>> {
        let spec = self
            .value
            .get("spec")
            .filter(|_| self.identity.kind() == Kind::CRD)?;
        Some(Kind::new(
            spec["group"].as_str()?,
            spec["names"]["kind"].as_str()?,
        ))
    }

    /// If so, none of its values may be shown: a template can turn a Secret's into anything.
    pub fn is_fed_by_secret(&self) -> bool {
        !self.secrets.is_empty()
    }

    /// For its name or one of its keys, without which a finding would say nothing.
    pub fn reveals_secret(&self, name: &str) -> bool {
        self.secrets
            .iter()
            .any(|secret| secret.len() >= MIN_SECRET_LENGTH && name.contains(secret))
    }

    /// Its identity, fit for a message.
    pub fn shown(&self) -> Identity {
        let Identity {
            group,
            kind,
            namespace,
            name,
        } = &self.identity;
        let [kind, namespace, name] = [kind, namespace, name].map(|part| {
            if self.reveals_secret(part) {
                "(from a Secret)"
            } else {
                part
            }
            .to_owned()
        });
        Identity {
            group: group.clone(),
            kind,
            namespace,
            name,
        }
    }

    /// The kinds and names by which a root can refer to it.
    pub(super) fn supplies(&self) -> Vec<(&str, &str)> {
        match (&*self.identity.group, &*self.identity.kind) {
            ("source.toolkit.fluxcd.io", kind) | ("", kind @ ("ConfigMap" | "Secret")) => {
                vec![(kind, &self.identity.name)]
            }
            ("fluxcd.controlplane.io", kind @ INPUT_PROVIDER) => vec![(kind, &self.identity.name)],
            ("source.extensions.fluxcd.io", "ArtifactGenerator") => {
                let artifacts = self.value["spec"]["artifacts"]
                    .as_array()
                    .into_iter()
                    .flatten();
                artifacts
                    .filter_map(|it| Some(("ExternalArtifact", it["name"].as_str()?)))
                    .collect()
            }
            _ => Vec::new(),
        }
    }
}

/// Where it is written makes no difference to the cluster.
impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value && self.secrets == other.secrets
    }
}
