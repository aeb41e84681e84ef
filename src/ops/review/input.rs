//! Turns the files that `review` is given into an `AdmissionReview`. They hold a captured review, an old and a new
//! manifest of one object, or one manifest to delete.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use crate::manifest::{Baseline, Contents, Source, objects_as_applied};
use crate::object::text::printable;
use crate::object::{Document, Kind};

const MAX_KIND_BYTES: usize = 320;

/// The documents of the file that `--crd` names, if it was given.
pub struct Crds(Option<Vec<Value>>);

impl Crds {
    pub fn read(path: Option<&Path>) -> Result<Self> {
        let Some(path) = path else {
            return Ok(Self(None));
        };
        let documents = parse_documents(path, read_file(path)?)?;
        Ok(Self(Some(documents)))
    }

    /// Gives `None` without `--crd`. A file that does not define `kind` is an error.
    pub fn definition_of(&self, kind: Kind<'_>) -> Result<Option<&Value>> {
        let Some(crds) = &self.0 else {
            return Ok(None);
        };
        let found = crds.iter().find(|crd| {
            crd["spec"]["group"] == kind.group && crd["spec"]["names"]["kind"] == kind.name
        });
        if found.is_none() {
            let kind = kind.to_string();
            bail!(
                "the file given with --crd does not define {}",
                printable(&kind, MAX_KIND_BYTES)
            );
        }
        Ok(found)
    }
}

/// The write to review, as the command line gives it.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub files: &'a [PathBuf],
    pub is_delete: bool,
    pub user: &'a str,
    pub field_manager: &'a str,
}

impl Subject<'_> {
    /// Gives the review as JSON text.
    pub fn into_review(self, crds: &Crds) -> Result<String> {
        let mut documents = Vec::new();
        for path in self.files {
            let source = read_file(path)?;
            // A captured review is passed on unparsed, since the manifest parser would limit its nesting depth.
            if self.files.len() == 1 && is_captured_review(&source.text) {
                return Ok(source.text);
            }
            documents.extend(parse_documents(path, source)?);
        }
        let request = match documents.as_slice() {
            [review] if review["kind"] == "AdmissionReview" => return Ok(review.to_string()),
            [manifest] if self.is_delete && is_manifest(manifest) => self.delete_request(manifest),
            _ if self.is_delete => bail!("--delete needs exactly one manifest"),
            [old, new] if are_of_one_object(old, new) => self.update_request(old, new, crds)?,
            _ => bail!(
                "expected one AdmissionReview, or an old and a new manifest of the same object; for a deletion, add --delete"
            ),
        };
        Ok(json!({"request": request}).to_string())
    }

    /// The request that the webhook would get if `new` were applied over `old`.
    fn update_request(self, old: &Value, new: &Value, crds: &Crds) -> Result<Value> {
        let (kind, version) = kind_and_version(new);
        // Only an object that was read from a cluster has managedFields.
        let baseline = if old["metadata"]["managedFields"].is_array() {
            Baseline::Live(old.clone())
        } else {
            Baseline::Manifest(old.clone())
        };
        let applied = objects_as_applied(kind, baseline, new.clone(), crds.definition_of(kind)?);
        Ok(json!({
            "uid": "replay",
            "operation": "UPDATE",
            "kind": {"group": kind.group, "version": version, "kind": kind.name},
            "namespace": new["metadata"]["namespace"],
            "name": new["metadata"]["name"],
            "userInfo": {"username": self.user},
            "options": {"fieldManager": self.field_manager},
            "oldObject": applied.live,
            "object": applied.sent,
        }))
    }

    /// The request that the webhook would get if the tool that wrote the object deleted it.
    fn delete_request(self, manifest: &Value) -> Value {
        let (kind, version) = kind_and_version(manifest);
        let mut live = manifest.clone();
        // The phase defaults to Bound, since a manifest has no status, and only a bound claim or volume holds data.
        if kind.is_claim_or_volume() && live["status"]["phase"].is_null() {
            live["status"] = json!({"phase": "Bound"});
        }
        // A delete has no field manager. The guard attributes it to a GitOps tool if a service account sends it and
        // managedFields shows that such a tool wrote the object, so both are filled in here.
        if live["metadata"]["managedFields"].is_null() {
            live["metadata"]["managedFields"] = json!([{"manager": self.field_manager}]);
        }
        let user = if self.user.is_empty() {
            "system:serviceaccount:default:default"
        } else {
            self.user
        };
        // In a review, the namespace of a Namespace is its own name.
        let namespace_key = if kind == Kind::NAMESPACE {
            "name"
        } else {
            "namespace"
        };
        json!({
            "uid": "replay",
            "operation": "DELETE",
            "kind": {"group": kind.group, "version": version, "kind": kind.name},
            "namespace": live["metadata"][namespace_key],
            "userInfo": {"username": user},
            "oldObject": live,
        })
    }
}

fn read_file(path: &Path) -> Result<Source> {
    Source::read(path).with_context(|| format!("cannot read {}", path.display()))
}

fn parse_documents(path: &Path, source: Source) -> Result<Vec<Value>> {
    let path = path.display();
    match Contents::of(source) {
        Contents::Parsed(file) => Ok(file.values().collect()),
        Contents::Template => bail!("{path} is a Helm template; render it first"),
        Contents::Broken {
            line,
            column,
            problem,
        } => bail!("{path}:{line}:{column}: {problem}"),
    }
}

fn is_captured_review(text: &str) -> bool {
    Document::parse(text).is_ok_and(|json| json.root().get("request").is_object())
}

fn is_manifest(document: &Value) -> bool {
    document["apiVersion"].is_string()
        && document["kind"].is_string()
        && document["metadata"].is_object()
}

fn are_of_one_object(old: &Value, new: &Value) -> bool {
    is_manifest(old)
        && is_manifest(new)
        && old["kind"] == new["kind"]
        && old["metadata"]["name"] == new["metadata"]["name"]
}

fn kind_and_version(manifest: &Value) -> (Kind<'_>, &str) {
    let api_version = manifest["apiVersion"].as_str().unwrap_or_default();
    let kind_name = manifest["kind"].as_str().unwrap_or_default();
    Kind::with_version(api_version, kind_name)
}
