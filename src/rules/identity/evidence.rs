//! Decides whether a stale resourceVersion or uid was copied from a manifest, or is a precondition that the client set
//! for optimistic locking. The rules in the `preconditions` module replace only a value from a manifest.
//!
//! A review does not show whether the request was a PUT, a patch or an apply. In any doubt, the value counts as a
//! precondition.

use std::collections::HashSet;

use crate::model::last_applied;
use crate::object::diff::Comparison;
use crate::object::lookup::Members;
use crate::object::managed::{Entry, Operation};
use crate::object::{Json, Pair, Path, PathStep, Quantity, Side};
use crate::policy::{Tool, edits_what_it_read};
use crate::rules::Context;
use crate::rules::merge::patch_or_replace::drops_creation_timestamp;

/// The most differences to examine. The content of a write with more is not used as evidence.
const MAX_DIFFERENCES: usize = 256;
const MAX_DEPTH: usize = 32;
/// The API server maintains these members of the metadata by itself.
const SERVER_METADATA: [&str; 5] = [
    "resourceVersion",
    "uid",
    "generation",
    "creationTimestamp",
    "managedFields",
];

/// Whether the sent value of `metadata_key`, which is `resourceVersion` or `uid`, demonstrably comes from a manifest.
pub fn is_from_manifest(context: &Context<'_>, metadata_key: &str) -> bool {
    is_from_recorded_manifest(context, metadata_key) || is_server_side_apply(context)
}

fn is_from_recorded_manifest(context: &Context<'_>, metadata_key: &str) -> bool {
    // Some clients read an object, edit it and send it back, so their value is a real precondition. It may still appear
    // in the last-applied annotation, because kubectl copies whatever it is given there.
    if edits_what_it_read(context.write.sender) {
        return false;
    }
    let sent_value = context.sent_metadata.get(metadata_key).string();
    last_applied::with_manifest(context.sent_metadata, |manifest| {
        if !manifest.get("metadata").get(metadata_key).is(&sent_value) {
            return false;
        }
        // The annotation has the sent value, but that is not proof yet. A patch inherits the live annotation, which may
        // happen to hold the very value that the patch uses as its precondition. So one of three signs is needed.

        // The write sets the annotation itself, as a client-side apply does.
        context.rewrites_last_applied()
            // The write replaces the whole object with a manifest, so it inherited nothing.
            || drops_creation_timestamp(context)
            // The write changes nothing but what the recorded manifest asks for.
            || asks_only_for(context, manifest)
    })
}

/// Whether every change that the write makes sets a value of `manifest`.
fn asks_only_for(context: &Context<'_>, manifest: Json<'_>) -> bool {
    let Some(changes) = content_changes(context) else {
        return false;
    };
    changes.iter().all(|change| {
        let wanted = value_in_manifest(manifest, context.write.sent, &change.path);
        wanted.is_present()
            && change.sent.is_present()
            && equals_but_for_defaults(wanted, change.sent, MAX_DEPTH)
    })
}

/// The value in `manifest` that corresponds to `path` in `sent`. A list item is matched by its name, or by its position
/// if it has none.
fn value_in_manifest<'m>(manifest: Json<'m>, sent: Json<'_>, path: &Path) -> Json<'m> {
    let mut in_manifest = manifest;
    let mut in_sent = sent;
    for step in path.steps() {
        in_sent = step.follow(in_sent, Side::Sent);
        in_manifest = match (step, in_sent.get("name").as_str()) {
            (PathStep::Item { .. }, Some(name)) => in_manifest
                .items()
                .find(|item| item.get("name").is(&name))
                .unwrap_or_default(),
            _ => step.follow(in_manifest, Side::Sent),
        };
    }
    in_manifest
}

/// Whether `sent` has every non-blank value of `wanted`. Objects in `sent` may have any further members, which are
/// assumed to be defaults. Lists must have the same length, and quantities are compared by value.
fn equals_but_for_defaults(wanted: Json<'_>, sent: Json<'_>, depth_left: usize) -> bool {
    if depth_left == 0 {
        return false;
    }
    if wanted.is_object() && sent.is_object() {
        let mut sent_members = Members::of(sent);
        return wanted.members().all(|(key, member)| {
            member.is_blank()
                || equals_but_for_defaults(member, sent_members.get(&key), depth_left - 1)
        });
    }
    if wanted.is_array() && wanted.items().count() == sent.items().count() {
        let mut item_pairs = wanted.items().zip(sent.items());
        return item_pairs
            .all(|(wanted, sent)| equals_but_for_defaults(wanted, sent, depth_left - 1));
    }
    if Comparison::default().equal(wanted, sent) {
        return true;
    }
    let wanted_quantity = Quantity::of(wanted);
    wanted_quantity.is_some() && wanted_quantity == Quantity::of(sent)
}

/// Whether the write is a server-side apply by a tool that sets no preconditions on its applies. The API server updates
/// managedFields before admission, so such a write shows as an `Apply` entry of the sender that is newer than every
/// live entry.
fn is_server_side_apply(context: &Context<'_>) -> bool {
    if !context.tool.is_some_and(Tool::applies_without_locks) {
        return false;
    }
    let sent_entries = context.sent_entries();
    let apply = sent_entries
        .iter()
        .find(|entry| is_by_sender(context, entry, Operation::Apply));
    let Some(apply) = apply else {
        return false;
    };
    // Flux sends dry runs only for server-side applies, so no further evidence is needed. If the stale value stayed,
    // the dry run would get a 409, to which a forced sync reacts by deleting the object.
    if context.write.dry_run && context.tool == Some(Tool::Flux) {
        return true;
    }

    let apply_time = apply.time();
    let has_updated_since = sent_entries
        .iter()
        .any(|entry| is_by_sender(context, entry, Operation::Update) && entry.time() >= apply_time);
    if has_updated_since {
        return false;
    }
    let Some(last_write_time) = context.live_entries().iter().map(Entry::time).max() else {
        return true;
    };
    if apply_time != last_write_time {
        return apply_time > last_write_time;
    }
    // Times are in whole seconds, so an apply in the second of the last write needs other evidence.
    is_senders_first_apply(context)
        || owns_a_changed_value(context, apply)
        || is_argo_cds_diff(context)
}

/// Whether this is Argo CD's server-side diff: a dry-run apply, which changes nothing right after a sync. A patch with
/// a precondition could look the same, but a dry run stores nothing, so mistaking it does no harm.
fn is_argo_cds_diff(context: &Context<'_>) -> bool {
    context.write.dry_run
        && context.tool == Some(Tool::ArgoCd)
        && keeps_every_live_entry(context)
        && content_changes(context).is_some_and(|changes| changes.is_empty())
}

fn is_by_sender(context: &Context<'_>, entry: &Entry<'_>, operation: Operation) -> bool {
    entry.operation() == operation && entry.manager == context.write.sender.field_manager
}

/// Whether the write adds the sender's first `Apply` entry and leaves all other entries alone. The migration from
/// client-side to server-side apply, a patch with a precondition, also adds such an entry, but removes another.
fn is_senders_first_apply(context: &Context<'_>) -> bool {
    let has_applied_before = context
        .live_entries()
        .iter()
        .any(|entry| is_by_sender(context, entry, Operation::Apply));
    !has_applied_before && keeps_every_live_entry(context)
}

fn keeps_every_live_entry(context: &Context<'_>) -> bool {
    let sent_entries: HashSet<&str> = context
        .sent_entries()
        .iter()
        .map(|entry| entry.whole.text())
        .collect();
    context
        .live_entries()
        .iter()
        .all(|entry| sent_entries.contains(entry.whole.text()))
}

fn owns_a_changed_value(context: &Context<'_>, apply: &Entry<'_>) -> bool {
    let changes = content_changes(context).unwrap_or_default();
    changes.iter().any(|change| {
        change.sent.is_present() && apply.owns(context.write.sent, Side::Sent, &change.path)
    })
}

/// What the write changes, apart from what the API server maintains. It is `None` if there are more
/// than [`MAX_DIFFERENCES`] changes.
fn content_changes<'a>(context: &Context<'a>) -> Option<Vec<Pair<'a>>> {
    let whole_object = Pair {
        path: Path::default(),
        live: context.write.live,
        sent: context.write.sent,
    };
    let mut changes = Vec::new();
    Comparison::default().visit_differences(whole_object, &mut |change| {
        if changes.len() <= MAX_DIFFERENCES && !is_maintained_by_server(&change.path) {
            changes.push(change);
        }
    });
    if changes.len() > MAX_DIFFERENCES {
        return None;
    }
    Some(changes)
}

fn is_maintained_by_server(path: &Path) -> bool {
    let mut keys = path.keys();
    match keys.next() {
        Some("status") => true,
        Some("metadata") => keys
            .next()
            .is_some_and(|key| SERVER_METADATA.contains(&key)),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::{LAST_APPLIED, Phase};
    use crate::object::Kind;
    use crate::rules::test_write::TestWrite;

    fn holds_no_lock(test_write: &TestWrite) -> bool {
        is_from_manifest(&test_write.context(Phase::Mutate), "resourceVersion")
    }

    fn app(version: &str, image: &str) -> Value {
        json!({
            "metadata": {"resourceVersion": version},
            "spec": {"containers": [{"name": "c", "image": image}]},
        })
    }

    /// `object` as it is stored after a client-side apply of `manifest`.
    fn recording(mut object: Value, manifest: &Value) -> Value {
        object["metadata"]["annotations"] = json!({LAST_APPLIED: manifest.to_string()});
        object["metadata"]["creationTimestamp"] = json!("2026-01-01T00:00:00Z");
        object
    }

    fn client_side_apply() -> TestWrite {
        let live = recording(app("9", "a"), &app("", "a"));
        let sent = recording(app("7", "b"), &app("7", "b"));
        TestWrite::new(Kind::DEPLOYMENT, &live, &sent)
    }

    #[test]
    fn a_version_in_a_new_annotation_is_the_manifests() {
        assert!(holds_no_lock(&client_side_apply()));
        let mut locked = client_side_apply();
        locked.sent["metadata"]["resourceVersion"] = json!("8");
        assert!(!holds_no_lock(&locked));
    }

    #[test]
    fn a_tool_that_edits_what_it_read_holds_a_lock_under_any_preset() {
        for (user, field_manager) in [
            (
                "system:serviceaccount:hooks:shell-operator",
                "kubectl-client-side-apply",
            ),
            ("system:serviceaccount:a:kapp-controller", ""),
            ("system:serviceaccount:a:tenant", "kapp"),
            ("jane", "kubectl-replace"),
        ] {
            let mut test_write = client_side_apply();
            test_write.config = "managers: {presets: [kubectl]}";
            test_write.user = user;
            test_write.field_manager = field_manager;
            assert!(!holds_no_lock(&test_write), "{user}");
        }
    }

    #[test]
    fn under_an_inherited_annotation_a_write_must_ask_for_nothing_but_the_manifest() {
        let live = recording(app("9", "drifted"), &app("7", "a"));
        let sending = |containers: Value| {
            let edit =
                json!({"metadata": {"resourceVersion": "7"}, "spec": {"containers": containers}});
            TestWrite::new(Kind::DEPLOYMENT, &live, &edit)
        };
        assert!(holds_no_lock(&sending(
            json!([{"name": "c", "image": "a"}])
        )));
        for containers in [
            json!([{"name": "c", "image": "other"}]),
            json!([{"name": "c", "image": "a"}, {"name": "new"}]),
            json!([]),
        ] {
            assert!(!holds_no_lock(&sending(containers)));
        }
    }

    fn entry(manager: &str, operation: &str, second: u8) -> Value {
        let time = format!("00:0{second}");
        json!({"manager": manager, "operation": operation, "time": time, "fieldsV1": {"f:a": {}}})
    }

    /// A write that changes nothing but managedFields.
    fn write(
        field_manager: &'static str,
        live_entries: &[Value],
        sent_entries: &[Value],
    ) -> TestWrite {
        let live = json!({"metadata": {"managedFields": live_entries}});
        let sent = json!({"metadata": {"managedFields": sent_entries}});
        let mut test_write = TestWrite::new(Kind::CLAIM, &live, &sent);
        test_write.user = "jane";
        test_write.field_manager = field_manager;
        test_write
    }

    #[test]
    fn an_apply_shows_by_being_the_newest_entry_of_a_tool_that_never_locks() {
        let a_second_later = |manager, operation| {
            write(
                manager,
                &[entry(manager, operation, 1)],
                &[entry(manager, operation, 2)],
            )
        };
        assert!(holds_no_lock(&a_second_later(
            "kustomize-controller",
            "Apply"
        )));
        assert!(holds_no_lock(&a_second_later("argocd-controller", "Apply")));
        assert!(holds_no_lock(&a_second_later("fleetagent", "Apply")));
        assert!(!holds_no_lock(&a_second_later(
            "kustomize-controller",
            "Update"
        )));
        assert!(!holds_no_lock(&a_second_later(
            "configsync.gke.io",
            "Apply"
        )));
        assert!(!holds_no_lock(&a_second_later("shell-operator", "Apply")));
    }

    fn within_one_second(manager: &'static str) -> TestWrite {
        let entries = [entry(manager, "Apply", 1), entry("binder", "Update", 1)];
        write(manager, &entries, &entries)
    }

    fn as_dry_run(mut test_write: TestWrite) -> TestWrite {
        test_write.dry_run = true;
        test_write
    }

    #[test]
    fn within_one_second_only_a_dry_run_counts_as_an_apply() {
        for manager in ["kustomize-controller", "argocd-controller"] {
            assert!(
                holds_no_lock(&as_dry_run(within_one_second(manager))),
                "{manager}"
            );
            assert!(!holds_no_lock(&within_one_second(manager)), "{manager}");
        }
        assert!(!holds_no_lock(&as_dry_run(within_one_second("fleetagent"))));

        let mut locked_patch = as_dry_run(within_one_second("argocd-controller"));
        locked_patch.sent["metadata"]["finalizers"] = json!(["a"]);
        assert!(!holds_no_lock(&locked_patch));
    }

    #[test]
    fn the_move_to_server_side_apply_is_a_locked_patch() {
        let entries = [
            entry("kubectl-client-side-apply", "Update", 1),
            entry("argocd-controller", "Apply", 1),
        ];
        let first_apply = write("argocd-controller", &entries[..1], &entries);
        assert!(holds_no_lock(&first_apply));
        let migration = write("argocd-controller", &entries[..1], &entries[1..]);
        assert!(!holds_no_lock(&migration));
        assert!(!holds_no_lock(&as_dry_run(migration)));
    }
}
