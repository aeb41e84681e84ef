//! The webhook's warning for a resourceVersion in a manifest that the API server accepts this once.
//!
//! An apply that creates the object passes, and so does an apply that pins the current resourceVersion. The next apply
//! fails.

use super::preconditions::is_accepted_as_unconditional;
use crate::model::{Class, Finding, Kinds, Operation, Phase, Rule, Scope, last_applied};
use crate::object::Json;
use crate::rules::{Check, Context, Run};

pub static PINNED_RESOURCE_VERSION: Rule = Rule {
    id: "pinned-resource-version",
    class: Class::Advice,
    scope: Scope::Writes {
        phases: &[Phase::Validate],
        operations: &[Operation::Create, Operation::Update],
        kinds: Kinds::All,
    },
    about: "A manifest contains a resourceVersion, which the API server accepts this once. Later applies of that \
            manifest will fail with a conflict, so the guard warns.",
};

pub const CHECK: Check = Check {
    rules: &[&PINNED_RESOURCE_VERSION],
    run: Run::Find(check),
};

fn check<'a>(context: &Context<'a>) -> Vec<Finding<'a>> {
    let version = context.write.pair("metadata.resourceVersion");
    let is_pinned_in_create = is_create(context) && will_conflict(context, version.sent);
    if !is_pinned_in_create && !is_pinned_in_new_annotation(context, version.sent) {
        return Vec::new();
    }
    let problem = "is set in the manifest, so later applies will conflict";
    let remedy = "Remove it from the manifest in Git";
    vec![Finding::new(
        &PINNED_RESOURCE_VERSION,
        version,
        problem,
        remedy,
    )]
}

fn is_create(context: &Context<'_>) -> bool {
    context.write.live.is_absent()
}

fn will_conflict(context: &Context<'_>, pinned_version: Json<'_>) -> bool {
    !pinned_version.is_blank() && !is_accepted_as_unconditional(context.write.kind, pinned_version)
}

/// Whether the write is a client-side apply of a manifest that pins a version.
fn is_pinned_in_new_annotation(context: &Context<'_>, sent_version: Json<'_>) -> bool {
    if !context.rewrites_last_applied() {
        return false;
    }
    last_applied::with_manifest(context.sent_metadata, |manifest| {
        let pinned_version = manifest.at("metadata.resourceVersion");
        // If the sent resourceVersion differs from the pinned one, the mutating phase has repaired and reported it.
        let was_repaired = !is_create(context) && !pinned_version.is(&sent_version.string());
        will_conflict(context, pinned_version) && !was_repaired
    })
}
