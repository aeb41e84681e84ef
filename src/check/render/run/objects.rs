//! Makes objects of what a program printed, and does to them what the GitOps tool does before it applies them.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};

use super::variables;
use crate::check::render::failure::{Failure, Omission};
use crate::check::render::file::parse;
use crate::check::render::job::{Job, Output, Rendered};
use crate::manifest::{Manifest, ManifestFile};

/// The built-in kinds that have no namespace. For others, kustomize too assumes that they have one.
const CLUSTER_SCOPED: &str = "APIService CSIDriver CSINode CertificateSigningRequest ClusterRole ClusterRoleBinding \
    ClusterTrustBundle CustomResourceDefinition DeviceClass FlowSchema IPAddress IngressClass MutatingAdmissionPolicy \
    MutatingAdmissionPolicyBinding MutatingWebhookConfiguration Namespace Node PersistentVolume PriorityClass \
    PriorityLevelConfiguration ResourceSlice RuntimeClass ServiceCIDR StorageClass ValidatingAdmissionPolicy \
    ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration VolumeAttachment VolumeAttributesClass";

pub fn read(file: &ManifestFile, job: &Job, is_from_crds_folder: bool) -> Vec<Arc<Rendered>> {
    let object = |manifest: &Manifest| {
        let (mut identity, mut value) = (manifest.identity.clone(), manifest.to_value());
        if identity.kind().is_built_in() && CLUSTER_SCOPED.split(' ').any(|kind| kind == identity.kind) {
            identity.namespace.clear();
        } else if identity.namespace.is_empty() {
            identity.namespace.clone_from(&job.namespace);
        }
        let namespace = Some(&identity.namespace).filter(|namespace| !namespace.is_empty());
        json_patch::merge(&mut value["metadata"], &json!({"namespace": namespace}));
        for part in ["labels", "annotations"].into_iter().filter(|part| job.metadata[part].is_object()) {
            json_patch::merge(&mut value["metadata"][part], &job.metadata[part]);
        }
        Arc::new(Rendered { identity, value, is_from_crds_folder })
    };
    file.manifests.iter().filter(|manifest| !manifest.identity.name.is_empty()).map(object).collect()
}

pub fn add_printed(printed: &str, job: &Job, is_from_crds_folder: bool, output: &mut Output) -> Result<(), Failure> {
    let objects_of = |document: String| {
        let unreadable = |problem| Failure::Broken(format!("it renders as text that is no YAML ({problem})"));
        parse(document.into()).map(|file| read(&file, job, is_from_crds_folder)).map_err(unreadable)
    };
    for document in printed.split_inclusive("\n---\n") {
        let mut objects = objects_of(document.to_owned())?;
        if let Some(known) = &job.variables
            && document.contains('$')
            && let [object] = &objects[..]
            && !is_exempt(&object.value["metadata"])
        {
            // Flux substitutes in the text, so a variable can become a number or a list.
            let mut unknown = BTreeSet::new();
            let substituted = variables::substitute(document, known, &mut unknown);
            output.omissions.extend(unknown.into_iter().map(Omission::Variable));
            objects =
                objects_of(substituted.map_err(|fault| Failure::Broken(format!("{} {fault}", object.identity)))?)?;
        }
        output.objects.extend(objects);
    }
    Ok(())
}

fn is_exempt(metadata: &Value) -> bool {
    ["labels", "annotations"].iter().any(|part| metadata[part]["kustomize.toolkit.fluxcd.io/substitute"] == "disabled")
}

/// Parts what Helm printed from `crds` folders from the rest, by the comment that it puts before each file.
pub fn split_crds(printed: &str) -> (String, String) {
    let (mut crds, mut rest, mut is_crd) = (String::new(), String::new(), false);
    for line in printed.split_inclusive('\n') {
        if let Some(source) = line.strip_prefix("# Source: ") {
            is_crd = source.contains("/crds/") && !source.contains("/templates/");
        }
        if is_crd { &mut crds } else { &mut rest }.push_str(line);
    }
    (crds, rest)
}
