//! `scan --fix` patches the metadata of the affected objects. Each is read and checked again first, so only the
//! findings that still hold are acted on.

use std::rc::Rc;

use anyhow::{Context, Result, bail};
use futures_util::{StreamExt, stream};
use serde_json::{Map, Value, json};

use super::affected::{AffectedObject, ScannedKind};
use super::report::ScanReport;
use super::scanner::Scanner;
use crate::cluster::{Cluster, WriteMode};
use crate::model::LAST_APPLIED;
use crate::object::patch::{self, Edit};
use crate::object::text::object_name;
use crate::object::{Document, Path, Side, managed};
use crate::ops::rewrite::Rewriter;
use crate::output::{self, FixState};
use crate::policy::Policy;
use crate::rules::crd::{Definition, Route, Version};
use crate::rules::scan::{
    Inspector, OWNS_ASSIGNED_FIELD, POISONED_LAST_APPLIED, REMOVED_VERSION, cleaned_annotation,
};

const CONCURRENT_FIXES: usize = 8;

/// Marks each fixed finding in the report, and adds an error for each object or kind that cannot be fixed.
pub async fn fix_all(scanner: &Scanner<'_>, report: &mut ScanReport, mode: WriteMode) {
    let mut fixable: Vec<&mut AffectedObject> = report
        .affected
        .iter_mut()
        .filter(|object| object.is_fixable())
        .collect();
    fixable.sort_by_key(|object| object.kind.resource.to_string());
    let progress = output::progress("fixing", fixable.len());

    for objects in fixable.chunk_by_mut(|a, b| Rc::ptr_eq(&a.kind, &b.kind)) {
        let kind = Rc::clone(&objects[0].kind);
        let rewriter = match rewriter_for(scanner.cluster, &kind, mode) {
            Ok(rewriter) => rewriter,
            Err(error) => {
                report
                    .errors
                    .push(format!("cannot fix {}: {error:#}", kind.resource));
                continue;
            }
        };
        let inspector = scanner.inspector(&kind);
        let mut results = stream::iter(objects)
            .map(|object| fix_one(&rewriter, inspector, object, mode))
            .buffered(CONCURRENT_FIXES);
        while let Some(result) = results.next().await {
            progress.inc(1);
            if let Err(error) = result {
                report.errors.push(format!("{error:#}"));
            }
        }
    }
}

async fn fix_one(
    rewriter: &Rewriter<'_>,
    inspector: Inspector<'_>,
    object: &mut AffectedObject,
    mode: WriteMode,
) -> Result<()> {
    let shown_name = object_name(
        &object.kind.resource.kind_name,
        &object.namespace,
        &object.name,
    );
    rewriter
        .edit_metadata(&object.namespace, &object.name, |live| {
            metadata_patch(inspector, live)
        })
        .await
        .with_context(|| format!("cannot fix {shown_name}"))?;
    object.mark_fixable_findings(match mode {
        WriteMode::Real => FixState::Fixed,
        WriteMode::DryRun => FixState::WouldFix,
    });
    Ok(())
}

/// Chooses how to write objects of this kind. Any write stores a custom resource again, so it must use an API version
/// in which no field is lost.
fn rewriter_for<'a>(
    cluster: &'a Cluster,
    kind: &ScannedKind,
    mode: WriteMode,
) -> Result<Rewriter<'a>> {
    let as_listed = Rewriter::for_resource(cluster, kind.resource.clone(), mode);
    let Some(crd_text) = &kind.crd else {
        return Ok(as_listed);
    };
    let document = Document::parse(crd_text)?;
    let crd = Definition(document.root());
    let Some(route) = Route::of(crd) else {
        return Ok(as_listed);
    };
    if let Some(field) = &route.unreadable_field {
        bail!(
            "{field}. A write would drop that field, so run `gitops-guard migrate {}` first",
            kind.resource
        );
    }
    // Unlike `migrate`, a fix does not prepare for the removal of a version, so every version will remain.
    let will_remain = |_: Version<'_>| true;
    Ok(Rewriter::for_crd(cluster, crd, &route, will_remain, mode))
}

/// What to merge into the object's metadata, or `None` if no finding holds any more.
fn metadata_patch(inspector: Inspector<'_>, live_text: &str) -> Result<Option<Value>> {
    let findings = inspector.check(Document::parse(live_text)?.root());
    let mut live: Value = serde_json::from_str(live_text)?;
    let mut patch = Map::new();
    for finding in &findings {
        if *finding.rule == OWNS_ASSIGNED_FIELD {
            release_field(inspector.policy, &mut live, &finding.path)?;
            patch.insert(
                "managedFields".to_owned(),
                live["metadata"]["managedFields"].clone(),
            );
        } else if *finding.rule == POISONED_LAST_APPLIED {
            let annotation = live["metadata"]["annotations"][LAST_APPLIED]
                .as_str()
                .unwrap_or_default();
            let cleaned = cleaned_annotation(inspector.kind, annotation)?;
            patch.insert("annotations".to_owned(), json!({LAST_APPLIED: cleaned}));
        }
    }
    // The rewriter moves the entries of a removed version in any write, so an empty patch is enough for those.
    let names_removed_version = findings
        .iter()
        .any(|finding| *finding.rule == REMOVED_VERSION);
    if patch.is_empty() && !names_removed_version {
        return Ok(None);
    }
    Ok(Some(Value::Object(patch)))
}

/// Removes one field from the GitOps tools' entries in managedFields. Fields are removed one at a time, since which
/// parents become empty depends on the earlier removals.
fn release_field(policy: &Policy, object: &mut Value, path: &Path) -> Result<()> {
    let text = object.to_string();
    let document = Document::parse(&text)?;
    let live = document.root();
    let removals: Vec<Edit> = managed::entries(live.get("metadata"))
        .iter()
        .filter(|entry| policy.managers.is_field_manager(&entry.manager))
        .filter_map(|entry| entry.release_path(live, Side::Live, path))
        .map(Edit::Remove)
        .collect();
    let operations = patch::build(live, removals.iter())?;
    Ok(json_patch::patch(object, &operations)?)
}
