//! What an export leaves in a manifest that only the cluster should set.

use serde_json::Value;

use super::file::Manifest;
use super::node::{Node, Written};
use super::unknown::is_unknown;
use crate::model::{Finding, LAST_APPLIED, Rule};
use crate::object::{Document, Kind, Path};
use crate::rules::manifests::{
    ASSIGNED_ADDRESS, BINDING_ANNOTATION, CLAIM_REFERENCE, JOB_SELECTOR, LAST_APPLIED_STAMPS,
    MANAGED_FIELDS, OWNER_REFERENCE, RESOURCE_VERSION, UID,
};

const UID_LABELS: [&str; 2] = ["controller-uid", "batch.kubernetes.io/controller-uid"];
const NAME_LABELS: [&str; 2] = ["job-name", "batch.kubernetes.io/job-name"];
const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
const METADATA: &[&str] = &["metadata"];
const ANNOTATIONS: &[&str] = &["metadata", "annotations"];

/// A finding, and the text that `--fix` would cut for it.
pub struct ExportedField<'a> {
    pub finding: Finding<'static>,
    /// Whether applying it can get an object that holds data deleted.
    pub loses_data: bool,
    pub(super) manifest: &'a Manifest,
    pub(super) written: Written<'a>,
}

impl ExportedField<'_> {
    pub fn offset(&self) -> usize {
        self.written.entry.span.start
    }
}

pub fn exported_fields(manifest: &Manifest) -> Vec<ExportedField<'_>> {
    let mut search = Search {
        manifest,
        found: Vec::new(),
    };
    search.stamps();
    match manifest.identity.kind() {
        Kind::JOB => search.job_selector(),
        Kind::CLAIM | Kind::VOLUME => search.binding(),
        Kind::SERVICE => search.address(),
        _ => {}
    }
    search.found.sort_by_key(ExportedField::offset);
    search.found
}

struct Search<'a> {
    manifest: &'a Manifest,
    found: Vec<ExportedField<'a>>,
}

impl<'a> Search<'a> {
    fn value(&self, parents: &[&str], key: &str) -> Option<&'a Node> {
        self.manifest
            .node
            .at(parents)?
            .get(key)
            .filter(|value| is_set(value))
    }

    fn report(&mut self, rule: &'static Rule, parents: &[&str], key: &str, problem: &'static str) {
        let written = self
            .manifest
            .node
            .at(parents)
            .and_then(|parent| parent.find(key));
        let Some(written) = written.filter(|written| is_set(&written.entry.value)) else {
            return;
        };
        let path = parents
            .iter()
            .copied()
            .chain([key])
            .fold(Path::default(), Path::key);
        let deletes_its_volume = || {
            self.value(&["spec"], "persistentVolumeReclaimPolicy")?
                .as_str()
        };
        let loses_data =
            *rule == CLAIM_REFERENCE && key == "uid" && deletes_its_volume() == Some("Delete");
        let finding = Finding::at(rule, path, problem, "Remove it; --fix does so");
        self.found.push(ExportedField {
            finding,
            loses_data,
            manifest: self.manifest,
            written,
        });
    }

    fn stamps(&mut self) {
        let conflicts = "is set by the API server, and makes every later sync conflict";
        self.report(&RESOURCE_VERSION, METADATA, "resourceVersion", conflicts);
        self.report(
            &UID,
            METADATA,
            "uid",
            "is set by the API server, and fails wherever the object is new",
        );
        let refused = "is kept by the API server, which refuses an apply that has it";
        self.report(&MANAGED_FIELDS, METADATA, "managedFields", refused);
        let is_stamped = ["resourceVersion", "uid", "managedFields"].map(|key| ["metadata", key]);
        if self.last_applied_has(&is_stamped) {
            let problem = "carries a resourceVersion, uid or managedFields";
            self.report(&LAST_APPLIED_STAMPS, ANNOTATIONS, LAST_APPLIED, problem);
        }
        let owners = self
            .value(METADATA, "ownerReferences")
            .map(Node::items)
            .unwrap_or_default();
        if owners
            .iter()
            .any(|owner| owner.get("uid").is_some_and(is_literal))
        {
            let problem =
                "names an owner by uid, and gets the object deleted wherever no owner has that uid";
            self.report(&OWNER_REFERENCE, METADATA, "ownerReferences", problem);
        }
    }

    fn last_applied_has(&self, fields: &[[&str; 2]]) -> bool {
        let annotation = self.value(ANNOTATIONS, LAST_APPLIED).and_then(Node::as_str);
        annotation
            .and_then(|text| Document::parse(text).ok())
            .is_some_and(|manifest| {
                fields
                    .iter()
                    .any(|[parent, key]| !manifest.root().get(parent).get(key).is_blank())
            })
    }

    fn job_selector(&mut self) {
        const PROBLEM: &str = "was generated for one run of the Job, and fails on any other";
        const POD_LABELS: &[&str] = &["spec", "template", "metadata", "labels"];
        let has_uid = |labels| {
            UID_LABELS
                .iter()
                .any(|key| self.value(labels, key).is_some())
        };
        let is_manual = matches!(
            self.value(&["spec"], "manualSelector"),
            Some(Node::Scalar(Value::Bool(true)))
        );
        if !is_manual && (has_uid(&["spec", "selector", "matchLabels"]) || has_uid(POD_LABELS)) {
            self.report(&JOB_SELECTOR, &["spec"], "selector", PROBLEM);
            for label in UID_LABELS.into_iter().chain(NAME_LABELS) {
                self.report(&JOB_SELECTOR, &["metadata", "labels"], label, PROBLEM);
                self.report(&JOB_SELECTOR, POD_LABELS, label, PROBLEM);
            }
        }
    }

    fn binding(&mut self) {
        const CLAIM: &[&str] = &["spec", "claimRef"];
        const OF_ONE_CLUSTER: &str = "records a binding that was made in one cluster";
        if self.value(CLAIM, "uid").is_some_and(is_literal) {
            let problem = "names one cluster's claim, and releases the volume wherever the claim has another uid";
            self.report(&CLAIM_REFERENCE, CLAIM, "uid", problem);
            self.report(&CLAIM_REFERENCE, CLAIM, "resourceVersion", OF_ONE_CLUSTER);
        }
        self.report(
            &BINDING_ANNOTATION,
            ANNOTATIONS,
            "pv.kubernetes.io/bound-by-controller",
            OF_ONE_CLUSTER,
        );
        // People set the node by hand too, to place a local volume.
        if self.value(ANNOTATIONS, BIND_COMPLETED).is_some() {
            let problem = "says that the claim is bound, so that a new one gets no volume";
            self.report(&BINDING_ANNOTATION, ANNOTATIONS, BIND_COMPLETED, problem);
            self.report(
                &BINDING_ANNOTATION,
                ANNOTATIONS,
                "volume.kubernetes.io/selected-node",
                OF_ONE_CLUSTER,
            );
        }
    }

    /// Some Services, such as a cluster's DNS, pin an address on purpose. So it takes a sign of an export.
    fn address(&mut self) {
        const PROBLEM: &str = "was assigned by one cluster, and fails wherever it is taken or the Service has another";
        let has = |parents, key: &&str| self.value(parents, key).is_some();
        let is_export = [
            "uid",
            "resourceVersion",
            "creationTimestamp",
            "managedFields",
        ]
        .iter()
        .any(|key| has(METADATA, key))
            || ["clusterIPs", "ipFamilies", "ipFamilyPolicy"]
                .iter()
                .all(|key| has(&["spec"], key));
        let address = self.value(&["spec"], "clusterIP").and_then(Node::as_str);
        let is_address = address.is_some_and(|address| address.parse::<std::net::IpAddr>().is_ok());
        let is_dns = self
            .manifest
            .node
            .at(&["metadata", "labels", "k8s-app"])
            .and_then(Node::as_str)
            == Some("kube-dns")
            || self.manifest.identity.name == "kube-dns";
        if is_export && is_address && !is_dns && !self.last_applied_has(&[["spec", "clusterIP"]]) {
            self.report(&ASSIGNED_ADDRESS, &["spec"], "clusterIP", PROBLEM);
            self.report(&ASSIGNED_ADDRESS, &["spec"], "clusterIPs", PROBLEM);
        }
    }
}

fn is_set(node: &Node) -> bool {
    !matches!(node, Node::Scalar(Value::Null)) && node.as_str() != Some("")
}

fn is_literal(node: &Node) -> bool {
    is_set(node) && !node.as_str().is_some_and(is_unknown)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::{Contents, Source};

    fn fields(kind: &str, metadata: &str, spec: &str) -> Vec<String> {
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
        let (exported, address) = (
            "creationTimestamp: '2024-01-01T00:00:00Z'",
            "clusterIP: 10.0.0.9",
        );
        assert_eq!(fields("Service", exported, address), ["clusterIP"]);
        let tidied = "clusterIP: 'fd00::9', clusterIPs: ['fd00::9'], ipFamilies: [IPv6], ipFamilyPolicy: SingleStack";
        assert_eq!(fields("Service", "", tidied), ["clusterIP", "clusterIPs"]);

        let chosen = format!(
            r#"{exported}, annotations: {{{LAST_APPLIED}: '{{"spec":{{"clusterIP":"10.0.0.9"}}}}'}}"#
        );
        for (metadata, spec) in [
            ("creationTimestamp: null", address),
            (exported, "clusterIP: None"),
            (&chosen, address),
        ] {
            assert_eq!(
                fields("Service", metadata, spec),
                [""; 0],
                "{metadata} {spec}"
            );
        }
    }

    #[test]
    fn a_reference_counts_only_with_a_uid() {
        let volume = |claim: &str| {
            fields(
                "PersistentVolume",
                "",
                &format!("claimRef: {{name: a, {claim}}}"),
            )
        };
        assert_eq!(
            volume("resourceVersion: '4', uid: b"),
            ["resourceVersion", "uid"]
        );
        assert_eq!(volume("namespace: b"), [""; 0]);
        assert_eq!(
            fields("Secret", "ownerReferences: [{name: b, uid: c}]", ""),
            ["ownerReferences"]
        );
        assert_eq!(
            fields("Secret", "ownerReferences: [{name: b, uid: '${UID}'}]", ""),
            [""; 0]
        );
    }

    #[test]
    fn a_selected_node_counts_only_on_a_bound_claim() {
        let node = "volume.kubernetes.io/selected-node";
        let claim = |more: &str| {
            fields(
                "PersistentVolumeClaim",
                &format!("annotations: {{{node}: b, {more}}}"),
                "",
            )
        };
        assert_eq!(
            claim(&format!("{BIND_COMPLETED}: 'yes'")),
            [node, BIND_COMPLETED]
        );
        assert_eq!(claim(""), [""; 0]);
    }
}
