//! `scan --fix`

use std::rc::Rc;

use anyhow::{Result, bail};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::report::{Affected, Report, Source};
use super::scanner::Scanner;
use crate::model::LAST_APPLIED;
use crate::object::patch::{self, Edit};
use crate::object::text::object_name;
use crate::object::{Document, Path, Side, managed};
use crate::ops::rewrite::Rewriter;
use crate::output::{self, State};
use crate::policy::Policy;
use crate::rules::crd::{Definition, Route};
use crate::rules::scan::{
    Inspector, OWNS_ASSIGNED_FIELD, POISONED_LAST_APPLIED, REMOVED_VERSION, cleaned_annotation,
};

const CONCURRENT_FIXES: usize = 8;

pub async fn mend_all(scanner: &Scanner<'_>, report: &mut Report, dry_run: bool) {
    let mut objects = Vec::from_iter(report.fixable());
    objects.sort_by_key(|object| object.source.resource.to_string());
    let (progress, mut errors) = (output::progress("fixing", objects.len()), Vec::new());
    for objects in objects.chunk_by_mut(|a, b| Rc::ptr_eq(&a.source, &b.source)) {
        let source = Rc::clone(&objects[0].source);
        let rewriter = match rewriter(scanner, &source, dry_run) {
            Ok(rewriter) => rewriter,
            Err(error) => {
                errors.push(Some(format!("cannot fix {}: {error:#}", source.resource)));
                continue;
            }
        };
        let mend = async |object: &mut Affected| {
            let [namespace, name] = object.place.clone();
            let result = rewriter
                .rewrite([&namespace, &name], |live| {
                    changes(scanner.inspector(&source), live)
                })
                .await;
            progress.inc(1);
            if result.is_ok() {
                object.mark(if dry_run {
                    State::WouldFix
                } else {
                    State::Fixed
                });
            }
            let name = object_name(&source.resource.kind_name, &namespace, &name);
            result
                .err()
                .map(|error| format!("cannot fix {name}: {error:#}"))
        };
        errors.extend(
            stream::iter(objects)
                .map(|object| mend(object))
                .buffered(CONCURRENT_FIXES)
                .collect::<Vec<_>>()
                .await,
        );
    }
    report.errors.extend(errors.into_iter().flatten());
}

fn rewriter<'a>(scanner: &Scanner<'a>, source: &Source, dry_run: bool) -> Result<Rewriter<'a>> {
    let document = source.crd.as_deref().map(Document::parse).transpose()?;
    let crd = Definition(document.as_ref().map(Document::root).unwrap_or_default());
    match Route::of(crd) {
        None => Ok(Rewriter::new(
            scanner.cluster,
            source.resource.clone(),
            dry_run,
        )),
        Some(Route {
            blind_spot: Some(spot),
            ..
        }) => {
            bail!(
                "{spot} and a write would drop; run `gitops-guard migrate {}` first",
                source.resource
            )
        }
        Some(route) => Ok(Rewriter::along(
            scanner.cluster,
            crd,
            &route,
            |_| true,
            dry_run,
        )),
    }
}

/// What to merge into the metadata, for the findings that still hold.
fn changes(inspector: Inspector<'_>, live: &str) -> Result<Option<Value>> {
    let findings = inspector.check(Document::parse(live)?.root());
    let (mut live, mut metadata): (Value, _) = (serde_json::from_str(live)?, json!({}));
    for finding in &findings {
        if *finding.rule == OWNS_ASSIGNED_FIELD {
            release_field(inspector.policy, &mut live, &finding.path)?;
            metadata["managedFields"] = live["metadata"]["managedFields"].clone();
        } else if *finding.rule == POISONED_LAST_APPLIED {
            let text = live["metadata"]["annotations"][LAST_APPLIED]
                .as_str()
                .unwrap_or_default();
            metadata["annotations"] =
                json!({LAST_APPLIED: cleaned_annotation(inspector.kind, text)?});
        }
    }
    // The rewriter moves the entries of a removed version in any write.
    let is_due = metadata != json!({})
        || findings
            .iter()
            .any(|finding| *finding.rule == REMOVED_VERSION);
    Ok(is_due.then_some(metadata))
}

/// One field at a time, since which parents are left empty depends on what has gone before.
fn release_field(policy: &Policy, object: &mut Value, path: &Path) -> Result<()> {
    let text = object.to_string();
    let document = Document::parse(&text)?;
    let entries = managed::entries(document.root().get("metadata"));
    let authors = entries
        .iter()
        .filter(|entry| policy.managers.is_field_manager(&entry.manager));
    let edits: Vec<_> = authors
        .filter_map(|entry| entry.release_path(document.root(), Side::Live, path))
        .map(Edit::Remove)
        .collect();
    let operations: json_patch::Patch =
        serde_json::from_str(&patch::render(document.root(), edits.iter())?)?;
    Ok(json_patch::patch(object, &operations)?)
}
