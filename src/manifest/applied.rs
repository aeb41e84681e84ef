//! Turns two manifests, or a live object and a manifest, into the objects that a webhook would be sent for the apply.
//! The `predict` module and the `review` command pass those to the engine.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::defaults::normalise_built_in;
use crate::model::LAST_APPLIED;
use crate::object::{Document, Kind};
use crate::schema::{Schema, prune_and_default};

/// What a manifest would be applied over.
pub enum Baseline {
    /// An earlier manifest. It is taken to have been applied, and the cluster's controllers to have acted on it.
    Manifest(Value),
    Live(Value),
}

impl Baseline {
    pub(super) fn object(&self) -> &Value {
        match self {
            Self::Manifest(object) | Self::Live(object) => object,
        }
    }

    fn into_object(self) -> Value {
        match self {
            Self::Manifest(object) | Self::Live(object) => object,
        }
    }
}

/// An object before and after an apply.
pub struct AppliedObjects {
    pub live: Value,
    pub sent: Value,
}

/// The live and the sent object, much as a webhook would see them. `crd` is the kind's definition, if it is known.
pub fn objects_as_applied(
    kind: Kind<'_>,
    baseline: Baseline,
    mut sent: Value,
    crd: Option<&Value>,
) -> AppliedObjects {
    let live_is_manifest = matches!(baseline, Baseline::Manifest(_));
    let mut live = baseline.into_object();

    let schema_text = crd
        .and_then(|crd| schema_for(&sent, crd))
        .map(Value::to_string);
    let schema_document = schema_text
        .as_deref()
        .and_then(|text| Document::parse(text).ok());
    let schema = schema_document
        .as_ref()
        .map(|document| Schema::root(document.root()));
    normalise(&mut live, kind, schema);
    normalise(&mut sent, kind, schema);

    if kind == Kind::JOB {
        if live_is_manifest && has_no_counts(&live) {
            set_one_completion(&mut live);
        }
        if keeps_default_completions(&live, &sent) {
            set_one_completion(&mut sent);
        }
    }
    if live_is_manifest {
        add_what_the_cluster_sets(kind, &mut live, &sent);
    }
    AppliedObjects { live, sent }
}

/// The CRD's schema for the version that the object has.
fn schema_for<'a>(object: &Value, crd: &'a Value) -> Option<&'a Value> {
    let api_version = object["apiVersion"].as_str().unwrap_or_default();
    let version_name = api_version.rsplit('/').next()?;
    let versions = crd["spec"]["versions"].as_array()?;
    let version = versions
        .iter()
        .find(|version| version["name"] == version_name)?;
    Some(&version["schema"]["openAPIV3Schema"])
}

/// Brings an object to a form in which a default and its absence are the same.
fn normalise(object: &mut Value, kind: Kind<'_>, schema: Option<Schema<'_>>) {
    if let Some(schema) = schema {
        prune_and_default(object, schema);
    } else if kind.is_built_in() && kind != Kind::CRD {
        normalise_built_in(object, kind);
    }
}

/// Whether a Job sets neither `completions` nor `parallelism`. The API server then defaults `completions` to 1.
fn has_no_counts(job: &Value) -> bool {
    job["spec"]["completions"].is_null() && job["spec"]["parallelism"].is_null()
}

/// Whether a Job that is sent without `completions` ends up with the value 1. It may get that as a default, or keep the
/// default from an earlier apply.
fn keeps_default_completions(live: &Value, sent: &Value) -> bool {
    let live_parallelism = live["spec"]["parallelism"].as_u64().unwrap_or(1);
    let live_has_defaults = live["spec"]["completions"] == 1 && live_parallelism == 1;
    sent["spec"]["completions"].is_null() && (has_no_counts(sent) || live_has_defaults)
}

fn set_one_completion(job: &mut Value) {
    json_patch::merge(job, &json!({"spec": {"completions": 1}}));
}

/// Makes an earlier manifest look like the live object that came of it.
fn add_what_the_cluster_sets(kind: Kind<'_>, live: &mut Value, sent: &Value) {
    // The annotation shows the rules that Git has set every field of the manifest.
    let annotations = json!({LAST_APPLIED: live.to_string()});
    let set_by_cluster = fields_set_by_cluster(kind, live, sent);
    json_patch::merge(live, &set_by_cluster);
    json_patch::merge(
        live,
        &json!({"metadata": {"managedFields": null, "annotations": annotations}}),
    );
}

/// A merge patch with the fields that the rules look at, and that no manifest has.
fn fields_set_by_cluster(kind: Kind<'_>, earlier: &Value, sent: &Value) -> Value {
    let spec = &earlier["spec"];
    match kind {
        Kind::CLAIM => {
            json!({"status": {"phase": "Bound", "capacity": spec["resources"]["requests"]}})
        }
        Kind::VOLUME if spec["claimRef"].is_object() => json!({"status": {"phase": "Bound"}}),
        Kind::CRD => json!({"status": {
            "storedVersions": stored_versions(earlier),
            "conditions": [{"type": "Established", "status": "True"}],
        }}),
        // Give the Service an address only if the new manifest has `None`, which is sure to differ from it. Any other
        // address in the new manifest may be the one that the cluster assigned.
        Kind::SERVICE if spec["clusterIP"].is_null() && sent["spec"]["clusterIP"] == "None" => {
            json!({"spec": {"clusterIP": "(assigned)"}})
        }
        _ => json!({}),
    }
}

/// The versions in which a CRD's manifest shows that objects are stored: its storage version, and those in its status.
pub fn stored_versions(crd: &Value) -> BTreeSet<String> {
    let versions = crd["spec"]["versions"].as_array().into_iter().flatten();
    let storage = versions
        .filter(|version| version["storage"] == true)
        .map(|version| &version["name"]);
    let in_status = crd["status"]["storedVersions"].as_array();
    storage
        .chain(in_status.into_iter().flatten())
        .filter_map(Value::as_str)
        .map(str::to_owned)
        .collect()
}
