//! Finds the fields that only the cluster should set, and that a manifest has because it was exported with
//! `kubectl get`. `check` reports them, and `check --fix` cuts them out.

use std::net::IpAddr;

use serde_json::Value;

use super::node::{FoundEntry, Node};
use super::object::Manifest;
use super::unknown::is_unknown;
use crate::model::{Finding, LAST_APPLIED, Rule};
use crate::object::{Document, Kind, Path};
use crate::rules::manifests::{
    ASSIGNED_ADDRESS, BINDING_ANNOTATION, CLAIM_REFERENCE, JOB_SELECTOR, LAST_APPLIED_STAMPS,
    MANAGED_FIELDS, OWNER_REFERENCE, RESOURCE_VERSION, UID,
};

// The API server gives a Job these labels. Each has an older and a newer name.
const JOB_UID_LABELS: [&str; 2] = ["controller-uid", "batch.kubernetes.io/controller-uid"];
const JOB_NAME_LABELS: [&str; 2] = ["job-name", "batch.kubernetes.io/job-name"];

const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
const BOUND_IN_ONE_CLUSTER: &str = "records a binding that was made in one cluster";

// These are the keys that lead to the mappings in which exported fields are found.
const METADATA: &[&str] = &["metadata"];
const ANNOTATIONS: &[&str] = &["metadata", "annotations"];
const LABELS: &[&str] = &["metadata", "labels"];
const SPEC: &[&str] = &["spec"];
const CLAIM_REF: &[&str] = &["spec", "claimRef"];
const SELECTOR_LABELS: &[&str] = &["spec", "selector", "matchLabels"];
const POD_LABELS: &[&str] = &["spec", "template", "metadata", "labels"];

/// A finding, and the text that `--fix` would cut for it.
pub struct ExportedField<'a> {
    pub finding: Finding<'static>,
    /// Whether applying the field can get an object that holds data deleted.
    pub loses_data: bool,
    pub(super) manifest: &'a Manifest,
    pub(super) found: FoundEntry<'a>,
}

impl ExportedField<'_> {
    /// The byte offset of the field's key in its file.
    pub fn offset(&self) -> usize {
        self.found.entry.span.start
    }
}

/// The exported fields of a manifest, in the order in which they are written.
pub fn exported_fields(manifest: &Manifest) -> Vec<ExportedField<'_>> {
    let mut search = Search {
        manifest,
        fields: Vec::new(),
    };
    search.check_server_set_metadata();
    search.check_last_applied();
    search.check_owner_references();
    match manifest.identity.kind() {
        Kind::JOB => search.check_job_selector(),
        Kind::CLAIM | Kind::VOLUME => {
            search.check_claim_reference();
            search.check_binding_annotations();
        }
        Kind::SERVICE => search.check_cluster_ip(),
        _ => {}
    }
    search.fields.sort_by_key(ExportedField::offset);
    search.fields
}

/// One manifest, and the exported fields that have been found in it so far.
struct Search<'a> {
    manifest: &'a Manifest,
    fields: Vec<ExportedField<'a>>,
}

impl<'a> Search<'a> {
    fn check_server_set_metadata(&mut self) {
        let conflicts = "is set by the API server, and makes every later sync conflict";
        self.report_if_set(&RESOURCE_VERSION, METADATA, "resourceVersion", conflicts);
        let fails_if_new = "is set by the API server, and fails wherever the object is new";
        self.report_if_set(&UID, METADATA, "uid", fails_if_new);
        let is_refused = "is kept by the API server, which refuses an apply that has it";
        self.report_if_set(&MANAGED_FIELDS, METADATA, "managedFields", is_refused);
    }

    /// Reports a last-applied annotation that records metadata which the API server sets. The next client-side apply
    /// would try to clear that metadata, and fail.
    fn check_last_applied(&mut self) {
        let server_set = [
            "metadata.resourceVersion",
            "metadata.uid",
            "metadata.managedFields",
        ];
        if self.last_applied_has_any(&server_set) {
            let problem = "carries a resourceVersion, uid or managedFields";
            self.report_if_set(&LAST_APPLIED_STAMPS, ANNOTATIONS, LAST_APPLIED, problem);
        }
    }

    fn check_owner_references(&mut self) {
        let Some(owners) = self.value(METADATA, "ownerReferences") else {
            return;
        };
        let has_fixed_uid = |owner: &Node| owner.get("uid").is_some_and(is_literal);
        if owners.items().iter().any(|owner| has_fixed_uid(owner)) {
            let problem =
                "names an owner by uid, and gets the object deleted wherever no owner has that uid";
            self.report_if_set(&OWNER_REFERENCE, METADATA, "ownerReferences", problem);
        }
    }

    fn check_job_selector(&mut self) {
        let manual_selector = self.value(SPEC, "manualSelector");
        if matches!(manual_selector, Some(Node::Scalar(Value::Bool(true)))) {
            return;
        }
        let has_uid_label = JOB_UID_LABELS
            .iter()
            .any(|label| self.has(SELECTOR_LABELS, label) || self.has(POD_LABELS, label));
        if !has_uid_label {
            return;
        }
        let problem = "was generated for one run of the Job, and fails on any other";
        self.report_if_set(&JOB_SELECTOR, SPEC, "selector", problem);
        for label in JOB_UID_LABELS.into_iter().chain(JOB_NAME_LABELS) {
            self.report_if_set(&JOB_SELECTOR, LABELS, label, problem);
            self.report_if_set(&JOB_SELECTOR, POD_LABELS, label, problem);
        }
    }

    /// Reports a `claimRef` that has a uid. One with only a name reserves the volume, which people do on purpose.
    fn check_claim_reference(&mut self) {
        if !self.value(CLAIM_REF, "uid").is_some_and(is_literal) {
            return;
        }
        let problem = "is the uid of one cluster's PVC, and releases the volume wherever the PVC has another uid";
        if let Some(mut uid) = self.exported_field(&CLAIM_REFERENCE, CLAIM_REF, "uid", problem) {
            let reclaim_policy = self.text(SPEC, "persistentVolumeReclaimPolicy");
            uid.loses_data = matches!(reclaim_policy, Some("Delete" | "Recycle"));
            self.fields.push(uid);
        }
        self.report_if_set(
            &CLAIM_REFERENCE,
            CLAIM_REF,
            "resourceVersion",
            BOUND_IN_ONE_CLUSTER,
        );
    }

    fn check_binding_annotations(&mut self) {
        self.report_if_set(
            &BINDING_ANNOTATION,
            ANNOTATIONS,
            BOUND_BY_CONTROLLER,
            BOUND_IN_ONE_CLUSTER,
        );
        if self.has(ANNOTATIONS, BIND_COMPLETED) {
            // A claim that is created with this annotation counts as already bound, so no volume is provisioned for it.
            let problem = "says that the PVC is already bound, so a new PVC gets no volume";
            self.report_if_set(&BINDING_ANNOTATION, ANNOTATIONS, BIND_COMPLETED, problem);
            // People also set the selected node by hand, to place a local volume. So that annotation is reported only
            // along with `bind-completed`, which shows that the claim was exported.
            self.report_if_set(
                &BINDING_ANNOTATION,
                ANNOTATIONS,
                SELECTED_NODE,
                BOUND_IN_ONE_CLUSTER,
            );
        }
    }

    /// Reports a cluster IP that came from an export. Some Services, such as a cluster's DNS, pin an address on
    /// purpose. So an address is reported only if the manifest shows other signs of an export, and the last apply did
    /// not set it.
    fn check_cluster_ip(&mut self) {
        let cluster_ip = self.text(SPEC, "clusterIP").unwrap_or_default();
        let is_address = cluster_ip.parse::<IpAddr>().is_ok();
        if !is_address || !self.service_looks_exported() {
            return;
        }
        if self.is_cluster_dns() || self.last_applied_has_any(&["spec.clusterIP"]) {
            return;
        }
        let problem = "was assigned by one cluster, and fails wherever it is taken or the Service has another";
        self.report_if_set(&ASSIGNED_ADDRESS, SPEC, "clusterIP", problem);
        self.report_if_set(&ASSIGNED_ADDRESS, SPEC, "clusterIPs", problem);
    }

    fn service_looks_exported(&self) -> bool {
        let server_set_metadata = [
            "uid",
            "resourceVersion",
            "creationTimestamp",
            "managedFields",
        ];
        // These are still there in an export whose metadata someone has tidied.
        let defaulted_spec = ["clusterIPs", "ipFamilies", "ipFamilyPolicy"];
        server_set_metadata
            .iter()
            .any(|key| self.has(METADATA, key))
            || defaulted_spec.iter().all(|key| self.has(SPEC, key))
    }

    fn is_cluster_dns(&self) -> bool {
        self.text(LABELS, "k8s-app") == Some("kube-dns")
            || self.manifest.identity.name == "kube-dns"
    }

    /// Whether the manifest in the last-applied annotation has a value at one of these dotted paths.
    fn last_applied_has_any(&self, paths: &[&str]) -> bool {
        let Some(annotation) = self.text(ANNOTATIONS, LAST_APPLIED) else {
            return false;
        };
        let Ok(last_applied) = Document::parse(annotation) else {
            return false;
        };
        paths
            .iter()
            .any(|path| !last_applied.root().at(path).is_blank())
    }

    fn report_if_set(
        &mut self,
        rule: &'static Rule,
        parents: &[&str],
        key: &str,
        problem: &'static str,
    ) {
        if let Some(field) = self.exported_field(rule, parents, key, problem) {
            self.fields.push(field);
        }
    }

    fn exported_field(
        &self,
        rule: &'static Rule,
        parents: &[&str],
        key: &str,
        problem: &'static str,
    ) -> Option<ExportedField<'a>> {
        let found = self.entry(parents, key)?;
        let mut path = Path::default();
        for parent in parents {
            path = path.key(parent);
        }
        Some(ExportedField {
            finding: Finding::at(rule, path.key(key), problem, "Remove it; --fix does so"),
            loses_data: false,
            manifest: self.manifest,
            found,
        })
    }

    /// The entry for `key` in the mapping at `parents`, if its value is set.
    fn entry(&self, parents: &[&str], key: &str) -> Option<FoundEntry<'a>> {
        let found = self.manifest.node.at(parents)?.find(key)?;
        is_set(&found.entry.value).then_some(found)
    }

    fn value(&self, parents: &[&str], key: &str) -> Option<&'a Node> {
        Some(&self.entry(parents, key)?.entry.value)
    }

    fn text(&self, parents: &[&str], key: &str) -> Option<&'a str> {
        self.value(parents, key)?.as_str()
    }

    fn has(&self, parents: &[&str], key: &str) -> bool {
        self.entry(parents, key).is_some()
    }
}

/// Whether the value is set. The API server treats a null or an empty string as unset.
fn is_set(node: &Node) -> bool {
    !node.is_null() && node.as_str() != Some("")
}

/// Whether the value is set, and is neither a `${VARIABLE}` for Flux to fill in nor encrypted.
fn is_literal(node: &Node) -> bool {
    is_set(node) && !node.as_str().is_some_and(is_unknown)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::{Contents, Source};

    const NOTHING: [&str; 0] = [];

    /// The last key of each exported field in a manifest with these members, which are written in flow style.
    fn exported_keys(kind: &str, metadata: &str, spec: &str) -> Vec<String> {
        let text = format!(
            "apiVersion: v1\nkind: {kind}\nmetadata: {{name: a, {metadata}}}\nspec: {{{spec}}}"
        );
        let Contents::Parsed(file) = Contents::of(Source::from(text)) else {
            panic!("{metadata} {spec}")
        };
        exported_fields(&file.manifests[0])
            .iter()
            .map(|field| field.finding.path.keys().last().unwrap().into())
            .collect()
    }

    #[test]
    fn an_address_counts_only_in_an_export() {
        let exported = "creationTimestamp: '2024-01-01T00:00:00Z'";
        let address = "clusterIP: 10.0.0.9";
        assert_eq!(exported_keys("Service", exported, address), ["clusterIP"]);
        let tidied = "clusterIP: 'fd00::9', clusterIPs: ['fd00::9'], ipFamilies: [IPv6], ipFamilyPolicy: SingleStack";
        assert_eq!(
            exported_keys("Service", "", tidied),
            ["clusterIP", "clusterIPs"]
        );

        let chosen = format!(
            r#"{exported}, annotations: {{{LAST_APPLIED}: '{{"spec":{{"clusterIP":"10.0.0.9"}}}}'}}"#
        );
        for (metadata, spec) in [
            ("creationTimestamp: null", address),
            (exported, "clusterIP: None"),
            (&chosen, address),
        ] {
            assert_eq!(
                exported_keys("Service", metadata, spec),
                NOTHING,
                "{metadata} {spec}"
            );
        }
    }

    #[test]
    fn a_reference_counts_only_with_a_uid() {
        let volume = |claim: &str| {
            exported_keys(
                "PersistentVolume",
                "",
                &format!("claimRef: {{name: a, {claim}}}"),
            )
        };
        assert_eq!(
            volume("resourceVersion: '4', uid: b"),
            ["resourceVersion", "uid"]
        );
        assert_eq!(volume("namespace: b"), NOTHING);
        assert_eq!(
            exported_keys("Secret", "ownerReferences: [{name: b, uid: c}]", ""),
            ["ownerReferences"]
        );
        assert_eq!(
            exported_keys("Secret", "ownerReferences: [{name: b, uid: '${UID}'}]", ""),
            NOTHING
        );
    }

    #[test]
    fn a_claim_uid_loses_data_unless_the_volume_is_retained() {
        for (policy, loses_data) in [("Delete", true), ("Recycle", true), ("Retain", false)] {
            let text = format!(
                "apiVersion: v1\nkind: PersistentVolume\nmetadata: {{name: a}}\n\
                 spec: {{claimRef: {{uid: b}}, persistentVolumeReclaimPolicy: {policy}}}"
            );
            let Contents::Parsed(file) = Contents::of(Source::from(text)) else {
                panic!("{policy}")
            };
            let fields = exported_fields(&file.manifests[0]);
            assert_eq!(fields[0].loses_data, loses_data, "{policy}");
        }
    }

    #[test]
    fn a_selected_node_counts_only_on_a_bound_claim() {
        let node = "volume.kubernetes.io/selected-node";
        let claim = |more: &str| {
            exported_keys(
                "PersistentVolumeClaim",
                &format!("annotations: {{{node}: b, {more}}}"),
                "",
            )
        };
        assert_eq!(
            claim(&format!("{BIND_COMPLETED}: 'yes'")),
            [node, BIND_COMPLETED]
        );
        assert_eq!(claim(""), NOTHING);
    }
}
