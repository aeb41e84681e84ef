//! Evidence that a resourceVersion or uid came from a manifest, and so is no lock.
//!
//! A review does not show the verb. Whatever is ambiguous here counts as a lock.

use std::collections::HashSet;

use crate::model::last_applied;
use crate::object::diff::Comparison;
use crate::object::lookup::Members;
use crate::object::managed::{Entry, Operation};
use crate::object::{Json, Pair, Path, Quantity, Side, Step};
use crate::policy::{Tool, edits_what_it_read};
use crate::rules::Context;

/// How many differences are weighed. The rest are assumed to speak against a manifest.
const MAX_DIFFERENCES: usize = 256;
const MAX_DEPTH: usize = 32;

pub fn is_from_manifest(context: &Context<'_>, metadata_key: &str) -> bool {
    let is_pinned = |manifest: Json<'_>| is_pinned_by(context, manifest, metadata_key);
    // kubectl copies whatever it is given into the annotation, an object that was just read too.
    (last_applied::with_manifest(context.sent_metadata, is_pinned)
        && !edits_what_it_read(context.write.sender))
        || is_server_side_apply(context)
}

fn is_pinned_by(context: &Context<'_>, manifest: Json<'_>, key: &str) -> bool {
    if !manifest
        .get("metadata")
        .get(key)
        .is(&context.sent_metadata.get(key).string())
    {
        return false;
    }
    // A patch inherits the live annotation, which can hold the very version that the patch is locked on. So a write
    // that leaves the annotation as it is must ask for nothing but the manifest, or be a whole manifest itself.
    let created = |metadata: Json<'_>| metadata.get("creationTimestamp").is_present();
    context.rewrites_last_applied()
        || (created(context.live_metadata) && !created(context.sent_metadata))
        || content_differences(context).is_some_and(|all| {
            all.iter()
                .all(|it| asks_for(manifest, context.write.sent, it))
        })
}

/// Whether the manifest has the sent value of `difference`. Items are found by name, or else by position.
fn asks_for(mut wanted: Json<'_>, mut sent: Json<'_>, difference: &Pair<'_>) -> bool {
    for step in &difference.path.0 {
        sent = step.follow(sent, Side::Sent);
        wanted = match (step, sent.get("name").as_str()) {
            (Step::Item { .. }, Some(name)) => wanted
                .items()
                .find(|item| item.get("name").is(&name))
                .unwrap_or_default(),
            _ => step.follow(wanted, Side::Sent),
        };
    }
    wanted.is_present()
        && difference.sent.is_present()
        && is_within(wanted, difference.sent, MAX_DEPTH)
}

/// Whether `sent` is `wanted`, with nothing more than defaults could add.
fn is_within(wanted: Json<'_>, sent: Json<'_>, depth: usize) -> bool {
    let Some(depth) = depth.checked_sub(1) else {
        return false;
    };
    if wanted.is_object() && sent.is_object() {
        let mut members = Members::of(sent);
        wanted
            .members()
            .all(|(key, part)| part.is_blank() || is_within(part, members.get(&key), depth))
    } else if wanted.is_array() && wanted.items().count() == sent.items().count() {
        wanted
            .items()
            .zip(sent.items())
            .all(|(wanted, sent)| is_within(wanted, sent, depth))
    } else {
        Comparison::default().equal(wanted, sent)
            || Quantity::of(wanted).is_some_and(|it| Some(it) == Quantity::of(sent))
    }
}

fn is_server_side_apply(context: &Context<'_>) -> bool {
    if !context.tool.is_some_and(Tool::applies_without_locks) {
        return false;
    }
    let (live, sent) = (context.live_entries(), context.sent_entries());
    let by_sender = |entry: &Entry<'_>, operation| {
        entry.operation() == operation && entry.manager == context.write.sender.field_manager
    };
    let Some(apply) = sent.iter().find(|entry| by_sender(entry, Operation::Apply)) else {
        return false;
    };
    // Flux dry-runs nothing but its applies. A 409 here would make a forced sync delete the object.
    if context.write.dry_run && context.tool == Some(Tool::Flux) {
        return true;
    }
    let applied = apply.time();
    if sent
        .iter()
        .any(|entry| by_sender(entry, Operation::Update) && entry.time() >= applied)
    {
        return false;
    }
    let Some(last_write) = live.iter().map(Entry::time).max() else {
        return true;
    };
    if applied != last_write {
        return applied > last_write;
    }
    // Times are in seconds. Within one, an apply shows by a value that it set, or by being the sender's first. The move
    // from client-side to server-side apply is a locked patch that also adds such an entry, but it takes another away.
    let sets_a_value = || {
        let set_by_apply = |pair: &Pair<'_>| {
            pair.sent.is_present() && apply.owns(context.write.sent, Side::Sent, &pair.path)
        };
        content_differences(context).is_some_and(|all| all.iter().any(set_by_apply))
    };
    let is_first = || {
        let kept: HashSet<_> = sent.iter().map(|entry| entry.whole.text()).collect();
        live.iter()
            .all(|entry| !by_sender(entry, Operation::Apply) && kept.contains(entry.whole.text()))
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
                    Some(
                        "resourceVersion"
                            | "uid"
                            | "generation"
                            | "creationTimestamp"
                            | "managedFields"
                    )
                )
        )
    };
    let mut differences = Vec::new();
    let whole = Pair {
        path: Path::default(),
        live: context.write.live,
        sent: context.write.sent,
    };
    Comparison::default().visit_differences(whole, &mut |pair| {
        if differences.len() <= MAX_DIFFERENCES && is_content(&pair.path) {
            differences.push(pair);
        }
    });
    (differences.len() <= MAX_DIFFERENCES).then_some(differences)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::{LAST_APPLIED, Phase};
    use crate::object::Kind;
    use crate::rules::trial::Trial;

    fn holds_no_lock(trial: &Trial) -> bool {
        is_from_manifest(&trial.context(Phase::Mutate), "resourceVersion")
    }

    fn app(version: &str, image: &str) -> Value {
        json!({"metadata": {"resourceVersion": version}, "spec": {"containers": [{"name": "c", "image": image}]}})
    }

    fn recording(mut object: Value, manifest: &Value) -> Value {
        object["metadata"]["annotations"] = json!({LAST_APPLIED: manifest.to_string()});
        object["metadata"]["creationTimestamp"] = json!("2026-01-01T00:00:00Z");
        object
    }

    fn client_side_apply() -> Trial {
        let live = recording(app("9", "a"), &app("", "a"));
        Trial::new(
            Kind::DEPLOYMENT,
            &live,
            &recording(app("7", "b"), &app("7", "b")),
        )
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
            let config = "managers: {presets: [kubectl]}";
            assert!(
                !holds_no_lock(&Trial {
                    config,
                    user,
                    field_manager,
                    ..client_side_apply()
                }),
                "{user}"
            );
        }
    }

    #[test]
    fn under_an_inherited_annotation_a_write_must_ask_for_nothing_but_the_manifest() {
        let live = recording(app("9", "drifted"), &app("7", "a"));
        let sends = |containers: Value| {
            let edit =
                json!({"metadata": {"resourceVersion": "7"}, "spec": {"containers": containers}});
            holds_no_lock(&Trial::new(Kind::DEPLOYMENT, &live, &edit))
        };
        assert!(sends(json!([{"name": "c", "image": "a"}])));
        assert!(!sends(json!([{"name": "c", "image": "other"}])));
        assert!(!sends(
            json!([{"name": "c", "image": "a"}, {"name": "new"}])
        ));
        assert!(!sends(json!([])));
    }

    fn entry(manager: &str, operation: &str, second: u8) -> Value {
        json!({"manager": manager, "operation": operation, "time": format!("00:0{second}"), "fieldsV1": {"f:a": {}}})
    }

    fn write(field_manager: &'static str, live: &[Value], sent: &[Value]) -> Trial {
        let object = |entries| json!({"metadata": {"managedFields": entries}});
        Trial {
            field_manager,
            user: "jane",
            ..Trial::new(Kind::CLAIM, &object(live), &object(sent))
        }
    }

    #[test]
    fn an_apply_shows_by_being_the_newest_entry_of_a_tool_that_never_locks() {
        for (manager, operation, expected) in [
            ("kustomize-controller", "Apply", true),
            ("argocd-controller", "Apply", true),
            ("fleetagent", "Apply", true),
            ("kustomize-controller", "Update", false),
            ("configsync.gke.io", "Apply", false),
            ("shell-operator", "Apply", false),
        ] {
            let trial = write(
                manager,
                &[entry(manager, operation, 1)],
                &[entry(manager, operation, 2)],
            );
            assert_eq!(holds_no_lock(&trial), expected, "{manager} {operation}");
        }
    }

    #[test]
    fn within_one_second_only_a_dry_run_of_flux_is_sure_to_be_an_apply() {
        for (manager, dry_run, expected) in [
            ("kustomize-controller", true, true),
            ("kustomize-controller", false, false),
            ("argocd-controller", true, false),
        ] {
            let entries = [entry(manager, "Apply", 1), entry("binder", "Update", 1)];
            assert_eq!(
                holds_no_lock(&Trial {
                    dry_run,
                    ..write(manager, &entries, &entries)
                }),
                expected,
                "{manager}"
            );
        }
    }

    #[test]
    fn the_move_to_server_side_apply_is_a_locked_patch() {
        let entries = [
            entry("kubectl-client-side-apply", "Update", 1),
            entry("argocd-controller", "Apply", 1),
        ];
        assert!(holds_no_lock(&write(
            "argocd-controller",
            &entries[..1],
            &entries
        )));
        assert!(!holds_no_lock(&write(
            "argocd-controller",
            &entries[..1],
            &entries[1..]
        )));
    }
}
