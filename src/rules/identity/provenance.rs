//! Evidence that a resourceVersion or uid came from a manifest, and so is no lock.
//!
//! A review does not show the verb. Whatever is ambiguous here counts as a lock.

use std::collections::HashSet;

use crate::model::last_applied;
use crate::object::diff::Comparison;
use crate::object::managed::{self, Entry, Operation};
use crate::object::{Json, Pair, Path, Side, Step};
use crate::rules::Context;

/// How many differences are weighed. The rest are assumed to speak against a manifest.
const MAX_DIFFERENCES: usize = 256;

pub fn is_from_manifest(context: &Context<'_>, metadata_key: &str) -> bool {
    last_applied::with_manifest(context.sent_metadata, |manifest| is_pinned_by(context, manifest, metadata_key))
        || is_server_side_apply(context)
}

fn is_pinned_by(context: &Context<'_>, manifest: Json<'_>, key: &str) -> bool {
    if !manifest.get("metadata").get(key).is(&context.sent_metadata.get(key).string()) {
        return false;
    }
    // A patch inherits the live annotation, which can hold the very version that the patch is locked on. So a write
    // that leaves the annotation as it is must ask for nothing but the manifest, or be a whole manifest itself.
    let created = |metadata: Json<'_>| metadata.get("creationTimestamp").is_present();
    context.rewrites_last_applied()
        || (created(context.live_metadata) && !created(context.sent_metadata))
        || content_differences(context).is_some_and(|all| all.iter().all(|difference| asks_for(manifest, difference)))
}

/// Lists are merged and defaulted on their way in, so for them it is enough that the manifest has one.
fn asks_for(manifest: Json<'_>, difference: &Pair<'_>) -> bool {
    let keys: Vec<_> = difference.path.0.iter().map_while(Step::as_key).collect();
    let wanted = keys.iter().fold(manifest, |value, key| value.get(key));
    let in_list = keys.len() < difference.path.0.len() || wanted.is_array();
    let same =
        || (wanted.is_object() && difference.sent.is_object()) || Comparison::default().equal(wanted, difference.sent);
    wanted.is_present() && (in_list || same())
}

fn is_server_side_apply(context: &Context<'_>) -> bool {
    if !context.tool.is_some_and(crate::policy::Tool::applies_without_locks) {
        return false;
    }
    let (live, sent) = (context.live_entries(), managed::entries(context.sent_metadata));
    let by_sender = |entry: &Entry<'_>, operation| {
        entry.operation() == operation && entry.manager == context.write.sender.field_manager
    };
    let Some(apply) = sent.iter().find(|entry| by_sender(entry, Operation::Apply)) else { return false };
    let applied = apply.time();
    if sent.iter().any(|entry| by_sender(entry, Operation::Update) && entry.time() >= applied) {
        return false;
    }
    let Some(last_write) = live.iter().map(Entry::time).max() else {
        return context.write.shows_all_entries();
    };
    if applied != last_write {
        return applied > last_write;
    }
    // Times are in seconds. Within one, an apply shows by a value that it set, or by being the sender's first. The move
    // from client-side to server-side apply is a locked patch that also adds such an entry, but it takes another away.
    let sets_a_value = || {
        let set_by_apply =
            |pair: &Pair<'_>| pair.sent.is_present() && apply.owns(context.write.sent, Side::Sent, &pair.path);
        content_differences(context).is_some_and(|all| all.iter().any(set_by_apply))
    };
    let is_first = || {
        let kept: HashSet<_> = sent.iter().map(|entry| entry.whole.text()).collect();
        live.iter().all(|entry| !by_sender(entry, Operation::Apply) && kept.contains(entry.whole.text()))
    };
    is_first() || sets_a_value()
}

/// What the write changes, apart from what the API server keeps for itself.
fn content_differences<'a>(context: &Context<'a>) -> Option<Vec<Pair<'a>>> {
    let is_content = |path: &Path| {
        let mut keys = path.keys();
        !matches!(
            (keys.next(), keys.next()),
            (Some("status"), _)
                | (
                    Some("metadata"),
                    Some("resourceVersion" | "uid" | "generation" | "creationTimestamp" | "managedFields")
                )
        )
    };
    let mut differences = Vec::new();
    let whole = Pair { path: Path::default(), live: context.write.live, sent: context.write.sent };
    Comparison::default().visit_differences(whole, &mut |pair| {
        if differences.len() <= MAX_DIFFERENCES && is_content(&pair.path) {
            differences.push(pair);
        }
    });
    (differences.len() <= MAX_DIFFERENCES).then_some(differences)
}
