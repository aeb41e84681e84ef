//! What an export leaves in a manifest that only the API server should set.

use serde_json::Value;
use strum::IntoStaticStr;

use super::Manifest;
use super::node::{Node, Written};
use crate::model::LAST_APPLIED;
use crate::object::{Document, Kind, Path, Step};

const UID_LABELS: [&str; 2] = ["controller-uid", "batch.kubernetes.io/controller-uid"];
const NAME_LABELS: [&str; 2] = ["job-name", "batch.kubernetes.io/job-name"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Exported {
    ResourceVersion,
    Uid,
    ManagedFields,
    LastApplied,
    JobSelector,
}

impl Exported {
    pub fn problem(self) -> &'static str {
        match self {
            Self::ResourceVersion => "is set by the API server, and makes every later sync conflict",
            Self::Uid => "is set by the API server, and fails wherever the object is new",
            Self::ManagedFields => "is kept by the API server, which refuses an apply that has it",
            Self::LastApplied => "carries a resourceVersion, uid or managedFields",
            Self::JobSelector => "was generated for one run of the Job, and fails on any other",
        }
    }
}

pub struct Leftover<'a> {
    pub what: Exported,
    pub path: Path,
    pub(super) manifest: &'a Manifest,
    pub(super) written: Written<'a>,
}

pub fn leftovers(manifest: &Manifest) -> Vec<Leftover<'_>> {
    let mut found = Vec::new();
    let mut look = |what, parents: &[&str], key: &str, is_harmful: &dyn Fn(&Node) -> bool| {
        if let Some(written) = manifest.node.at(parents).and_then(|parent| parent.find(key))
            && is_harmful(&written.entry.value)
        {
            let path = Path(parents.iter().chain([&key]).map(|key| Step::Key((*key).into())).collect());
            found.push(Leftover { what, path, manifest, written });
        }
    };
    look(Exported::ResourceVersion, &["metadata"], "resourceVersion", &is_set);
    look(Exported::Uid, &["metadata"], "uid", &is_set);
    look(Exported::ManagedFields, &["metadata"], "managedFields", &is_set);
    look(Exported::LastApplied, &["metadata", "annotations"], LAST_APPLIED, &carries_server_fields);
    if is_exported_job(manifest) {
        look(Exported::JobSelector, &["spec"], "selector", &is_set);
        for label in UID_LABELS.into_iter().chain(NAME_LABELS) {
            look(Exported::JobSelector, &["metadata", "labels"], label, &is_set);
            look(Exported::JobSelector, &["spec", "template", "metadata", "labels"], label, &is_set);
        }
    }
    found.sort_by_key(|leftover| leftover.written.entry.span.start);
    found
}

fn is_set(node: &Node) -> bool {
    !matches!(node, Node::Scalar(Value::Null)) && node.as_str() != Some("")
}

fn carries_server_fields(annotation: &Node) -> bool {
    Document::parse(annotation.as_str().unwrap_or_default()).is_ok_and(|manifest| {
        manifest
            .root()
            .get("metadata")
            .pick(["resourceVersion", "uid", "managedFields"])
            .iter()
            .any(|field| !field.is_blank())
    })
}

fn is_exported_job(manifest: &Manifest) -> bool {
    let has_uid = |labels: &[&str]| {
        manifest.node.at(labels).is_some_and(|labels| UID_LABELS.iter().any(|key| labels.get(key).is_some()))
    };
    manifest.identity.kind() == Kind::JOB
        && !matches!(manifest.node.at(&["spec", "manualSelector"]), Some(Node::Scalar(Value::Bool(true))))
        && (has_uid(&["spec", "selector", "matchLabels"]) || has_uid(&["spec", "template", "metadata", "labels"]))
}
