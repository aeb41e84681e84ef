//! The webhook's rule for a field that Git no longer has, and that a merge keeps beside a new field
//! which excludes it. `check` predicts some of its findings.
//!
//! A merge keeps what the sender does not own: a default, or what an earlier manager set. When the
//! manifest switches to another member of a union, the object ends up with both, and the API server
//! refuses it for ever.

use super::conflicts::{self, Conflict, OldField};
use super::field_managers::{FieldManagers, Manifest, is_kubectl, is_unknown};
use super::patch_or_replace::{drops_creation_timestamp, is_patch};
use super::recorded::value_in_manifest;
use crate::model::constraint::MAX_DIFFERENCES;
use crate::model::{Class, Finding, Kinds, Operation, Phase, Rule, Scope, last_applied};
use crate::object::lookup::Members;
use crate::object::managed::{self, Entry};
use crate::object::patch::Edit;
use crate::object::text::printable;
use crate::object::{Json, Path, PathStep, Side};
use crate::rules::owners;
use crate::rules::{Check, Context, Run};

pub static LEFTOVER_FIELD: Rule = Rule {
    id: "leftover-field",
    class: Class::Repairable,
    scope: Scope::Writes {
        phases: &[Phase::Mutate],
        operations: &[Operation::Update],
        kinds: Kinds::All,
    },
    about: "An apply leaves an old field in the object, and Git now sets a field that excludes it, as when a probe \
            changes from `httpGet` to `tcpSocket`. The guard removes the old field, unless a field manager that is \
            still active owns it, or it mounts a PVC.",
};

pub const CHECK: Check = Check {
    rules: &[&LEFTOVER_FIELD],
    run: Run::Find(check),
};

/// These sources of a pod's volume mount a claim.
const CLAIM_SOURCES: [&str; 2] = ["persistentVolumeClaim", "ephemeral"];
const MAX_DEPTH: usize = 8;

/// Repairs all leftover fields or none, because the API server refuses the write as long as one conflict remains.
fn check<'a>(context: &Context<'a>) -> Vec<Finding<'a>> {
    let mut conflicts = conflicts::find(&context.write);
    if conflicts.is_empty() || conflicts.len() > MAX_DIFFERENCES {
        return Vec::new();
    }
    last_applied::with_manifest(context.sent_metadata, |recorded| {
        conflicts.retain(|conflict| !manifest_has_old_field(context, recorded, conflict));
        let managers = FieldManagers::new(context, senders_manifest(context, recorded));
        let mut findings = Vec::new();
        for conflict in conflicts {
            if mounts_a_claim(&conflict.old) || is_still_wanted(context, &managers, &conflict) {
                return Vec::new();
            }
            findings.push(finding(context, &managers, conflict));
        }
        findings
    })
}

/// The entry that the sender's server-side applies have in managedFields after the write.
fn senders_apply_entry<'c, 'a>(context: &'c Context<'a>) -> Option<&'c Entry<'a>> {
    context.sent_entries().iter().find(|entry| {
        entry.manager == context.write.sender.field_manager
            && entry.operation() == managed::Operation::Apply
    })
}

/// What the write reveals of the sender's manifest. `recorded` is the manifest in the sent last-applied annotation,
/// which a patch may have inherited.
fn senders_manifest<'m, 'a: 'm>(context: &Context<'a>, recorded: Json<'m>) -> Manifest<'m> {
    if is_client_side_apply(context, recorded) {
        return Manifest::Whole(recorded);
    }
    match senders_apply_entry(context) {
        Some(entry) => Manifest::AppliedFields(entry.fields()),
        None => Manifest::NotShown,
    }
}

fn is_client_side_apply(context: &Context<'_>, recorded: Json<'_>) -> bool {
    recorded.is_object() && context.rewrites_last_applied()
}

/// Whether Git asks for both fields, in which case neither is a leftover.
fn manifest_has_old_field(context: &Context<'_>, recorded: Json<'_>, conflict: &Conflict) -> bool {
    let sent = context.write.sent;
    let is_defaulted = conflict.old_field == OldField::Defaulted;

    // The Apply entry may date from an earlier write. If an author (a GitOps tool or the sender) set the new field with
    // an Update, this write is not an apply, and the entry says nothing of its manifest.
    if let Some(apply) = senders_apply_entry(context)
        && !is_set_by_authors_update(context, &conflict.new)
    {
        if is_defaulted {
            // The entry also lists a block that the manifest sets to null, but with no fields in it.
            return !apply.fields_at(sent, Side::Sent, &conflict.old).is_blank();
        }
        return apply.owns(sent, Side::Sent, &conflict.old);
    }
    // In a replace, every field comes from the manifest.
    if drops_creation_timestamp(context) && !is_patch(context) {
        return true;
    }
    if is_client_side_apply(context, recorded) {
        return value_in_manifest(recorded, sent, Side::Sent, &conflict.old).is_present();
    }

    // Any other patch does not reveal its manifest. But it would have removed a field that its sender had set earlier,
    // so such a field must still be in the manifest. That does not follow for a default, because a create makes its
    // sender the owner of the defaults too.
    if !conflict.is_old_unchanged {
        return true;
    }
    !is_defaulted && was_set_by_an_author(context, &conflict.old)
}

fn was_set_by_an_author(context: &Context<'_>, path: &Path) -> bool {
    let owners = owners::of_live_value(context.live_entries(), context.write.live, path);
    if owners.is_empty() {
        return !context.is_set_by_cluster(path);
    }
    owners.iter().any(|entry| context.is_author(entry))
}

fn is_set_by_authors_update(context: &Context<'_>, path: &Path) -> bool {
    context.sent_entries().iter().any(|entry| {
        entry.operation() == managed::Operation::Update
            && context.is_author(entry)
            && entry.owns(context.write.sent, Side::Sent, path)
    })
}

/// Whether the field mounts a claim. Such a field is never dropped, whoever set it: the application would start on an
/// empty volume, and might write to storage that does not last.
fn mounts_a_claim(path: &Path) -> bool {
    let key = path.last().and_then(PathStep::as_key);
    key.is_some_and(|key| CLAIM_SOURCES.contains(&key))
}

/// Whether dropping the old field would take it from someone who may still want it.
fn is_still_wanted<'a>(
    context: &Context<'a>,
    managers: &FieldManagers<'_, 'a>,
    conflict: &Conflict,
) -> bool {
    let live = context.write.live;
    let owners = owners::of_live_value(context.live_entries(), live, &conflict.old);
    let (active_owners, former_owners): (Vec<_>, Vec<_>) = owners
        .into_iter()
        .partition(|entry| managers.is_active(entry));

    // A manifest that only adds to someone else's object may mean to add its port beside the existing one. So the old
    // port is dropped only if the sender had set it, or has superseded its owner.
    if conflict.old_field == OldField::PortOfAnotherName {
        let replaces_an_owner = former_owners
            .iter()
            .any(|entry| managers.is_superseded(entry));
        if !replaces_an_owner && !sender_had_port(context, managers, &conflict.old) {
            return true;
        }
    }

    // A controller that has only filled in part of someone else's block, such as a caBundle, does not keep that block
    // from being dropped.
    let former_owners_fields: Vec<Json<'_>> = former_owners
        .iter()
        .map(|entry| entry.fields_at(live, Side::Live, &conflict.old))
        .filter(|fields| !fields.is_blank())
        .collect();
    active_owners.iter().any(|entry| {
        let fields = entry.fields_at(live, Side::Live, &conflict.old);
        !(only_fills_in(fields, &former_owners_fields) && managers.is_controller(entry))
    })
}

/// Whether the sender has set this port, or one that a hand edit has turned into it. After such an
/// edit the sender's entry lists the ports as `{}`, which [`Entry::owns`] takes to cover every item.
fn sender_had_port<'a>(
    context: &Context<'a>,
    managers: &FieldManagers<'_, 'a>,
    port: &Path,
) -> bool {
    context
        .live_entries()
        .iter()
        .any(|entry| managers.is_sender(entry) && entry.owns(context.write.live, Side::Live, port))
}

/// Whether `fields` only adds to a block that others made, and shares no value with them.
fn only_fills_in(fields: Json<'_>, others: &[Json<'_>]) -> bool {
    // An entry has the key `.` in a block that its manager created.
    let created_the_block = fields.get(".").is_present();
    !created_the_block
        && !others.is_empty()
        && others
            .iter()
            .all(|other| are_disjoint(fields, *other, MAX_DEPTH))
}

/// Whether two parts of `fieldsV1` list no value in common.
fn are_disjoint(fields: Json<'_>, other: Json<'_>, depth_left: usize) -> bool {
    if other.is_absent() {
        return true;
    }
    // A side with no fields inside lists the value as a whole.
    if depth_left == 0 || fields.is_blank() || other.is_blank() {
        return false;
    }
    let mut other_members = Members::of(other);
    fields.members().all(|(field, inner_fields)| {
        field == "." || are_disjoint(inner_fields, other_members.get(&field), depth_left - 1)
    })
}

fn finding<'a>(
    context: &Context<'a>,
    managers: &FieldManagers<'_, 'a>,
    conflict: Conflict,
) -> Finding<'a> {
    let step_pairs = conflict.old.steps().iter().zip(conflict.new.steps());
    let shared_steps = step_pairs.take_while(|(old, new)| old == new).count();
    let parent = conflict.old.prefix(shared_steps);
    let new_field = Path::from(&conflict.new.steps()[shared_steps..]);

    let repair = edits_to_drop(context, &conflict, &parent);
    let mut origin = "before".to_owned();
    let mut remedy = "Nothing has to change in Git";
    if let Some(entry) = whose_change_is_undone(context, managers, &conflict.old) {
        let change = if is_kubectl(entry) {
            "a hand edit"
        } else {
            "a write"
        };
        origin = format!("{change} by {}", printable(&entry.manager, 128));
        remedy = "Removing it undoes that change. If the change should stay, put it in Git";
    }
    let problem = if matches!(new_field.last(), Some(PathStep::Item { .. })) {
        format!("is left over from {origin}, beside the port that replaces it")
    } else {
        format!("is left over from {origin}, and cannot be combined with the new {new_field}")
    };
    Finding::at(&LEFTOVER_FIELD, conflict.old, problem, remedy).repaired_by(repair)
}

/// The entry of whoever set the value at `path` outside Git, preferring kubectl's. Other programs count too, because an
/// edit made in a dashboard has the dashboard's name as its field manager.
fn whose_change_is_undone<'c, 'a>(
    context: &'c Context<'a>,
    managers: &FieldManagers<'_, 'a>,
    path: &Path,
) -> Option<&'c Entry<'a>> {
    let mut owners = owners::of_live_value(context.live_entries(), context.write.live, path);
    // Skip active owners. At this point they can only have filled in a part of the value.
    owners.retain(|entry| {
        !managers.is_sender(entry) && !managers.is_active(entry) && !is_unknown(entry)
    });
    let person = owners.iter().find(|entry| is_kubectl(entry));
    person.or(owners.first()).copied()
}

/// Removes the old field from the object, and from every entry of managedFields.
fn edits_to_drop<'a>(context: &Context<'a>, conflict: &Conflict, parent: &Path) -> Vec<Edit<'a>> {
    // An earlier owner of a required choice, such as a probe's handler, gives up the whole parent. Otherwise the rest
    // of the probe would remain, with no handler, once Git drops the probe.
    let releases_parent = |entry: &Entry<'_>| {
        conflict.old_field == OldField::RequiredChoice
            && !context.is_author(entry)
            && entry.owns(context.write.sent, Side::Sent, &conflict.old)
    };
    let mut edits = vec![Edit::Remove(conflict.old.clone())];
    edits.extend(context.edits_to_disown(parent, releases_parent));
    edits.extend(context.edits_to_disown(&conflict.old, |entry| !releases_parent(entry)));
    edits
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::LAST_APPLIED;
    use crate::object::Kind;
    use crate::rules::test_write::TestWrite;

    fn workload(container: &Value) -> Value {
        json!({"spec": {"template": {"spec": {"containers": [container]}}}})
    }

    fn with_probe(probe: &Value) -> Value {
        workload(&json!({"name": "c", "livenessProbe": probe}))
    }

    /// An entry of managedFields that owns one handler of the probe.
    fn entry(manager: &str, operation: &str, handler: &str) -> Value {
        let probe = json!({format!("f:{handler}"): {"f:port": {}}});
        let containers = json!({r#"k:{"name":"c"}"#: {".": {}, "f:livenessProbe": probe}});
        let fields = json!({"f:spec": {"f:template": {"f:spec": {"f:containers": containers}}}});
        json!({"manager": manager, "operation": operation, "fieldsV1": fields})
    }

    /// Flux adds a TCP handler to a probe whose HTTP handler a person has set.
    fn switch_handler(kind: Kind<'static>, sent_metadata: &Value) -> TestWrite {
        let mut live = with_probe(&json!({"httpGet": {"port": 80}}));
        live["metadata"] = json!({"managedFields": [entry("kubectl-edit", "Update", "httpGet")]});
        let mut test_write = TestWrite::new(kind, &live, &json!({}));
        test_write.field_manager = "kustomize-controller";
        test_write.sent = with_probe(&json!({"httpGet": {"port": 80}, "tcpSocket": {"port": 80}}));
        test_write.sent["metadata"] = sent_metadata.clone();
        test_write
    }

    /// The metadata after a server-side apply of a manifest with this handler.
    fn applied(handler: &str) -> Value {
        json!({"managedFields": [
            entry("kubectl-edit", "Update", "httpGet"),
            entry("kustomize-controller", "Apply", handler),
        ]})
    }

    /// The metadata after a client-side apply of a manifest with this probe.
    fn recorded(probe: &Value) -> Value {
        json!({"annotations": {LAST_APPLIED: with_probe(probe).to_string()}})
    }

    fn service(ports: &Value) -> Value {
        json!({"spec": {"ports": ports}})
    }

    #[test]
    fn an_apply_drops_the_old_handler_and_its_owners_claim_on_the_probe() {
        let test_write = switch_handler(Kind::DEPLOYMENT, &applied("tcpSocket"));
        let repaired = test_write.repaired(&test_write.find(&CHECK));
        let expected = with_probe(&json!({"tcpSocket": {"port": 80}}));
        assert_eq!(repaired["spec"], expected["spec"]);
        let entries = &repaired["metadata"]["managedFields"];
        assert!(!entries[0].to_string().contains("Probe"));
        assert_eq!(entries[1], test_write.sent["metadata"]["managedFields"][1]);
    }

    #[test]
    fn what_the_manifest_has_is_no_leftover() {
        let leftovers = |metadata| {
            switch_handler(Kind::DEPLOYMENT, &metadata)
                .find(&CHECK)
                .len()
        };
        assert_eq!(leftovers(applied("httpGet")), 0);
        let both = json!({"httpGet": {}, "tcpSocket": {}});
        assert_eq!(leftovers(recorded(&both)), 0);
        let old_is_null = json!({"httpGet": null, "tcpSocket": {}});
        assert_eq!(leftovers(recorded(&old_is_null)), 1);

        let mut replace = switch_handler(Kind::DEPLOYMENT, &json!({}));
        replace.live["metadata"]["creationTimestamp"] = json!("2026-01-01T00:00:00Z");
        assert!(replace.find(&CHECK).is_empty());
    }

    #[test]
    fn what_an_active_manager_owns_is_no_leftover() {
        for active_entry in [
            entry("helm-controller", "Update", "httpGet"),
            entry("db-operator", "Update", "httpGet"),
            entry("tuner", "Apply", "httpGet"),
        ] {
            let mut test_write = switch_handler(Kind::DEPLOYMENT, &applied("tcpSocket"));
            test_write.live["metadata"]["managedFields"] = json!([
                entry("kustomize-controller", "Apply", "httpGet"),
                active_entry
            ]);
            assert!(test_write.find(&CHECK).is_empty(), "{active_entry}");
        }
    }

    #[test]
    fn a_stateful_set_is_left_alone_where_the_api_server_accepts_both() {
        let mut test_write = switch_handler(Kind::STATEFUL_SET, &applied("tcpSocket"));
        let leftovers_on = |release| test_write.clone().on(release).find(&CHECK).len();
        assert_eq!(leftovers_on(Some(33)), 0);
        assert_eq!(leftovers_on(Some(34)), 1);
        assert_eq!(leftovers_on(None), 0);

        let invalid_volume = json!({"name": "v", "secret": {}, "configMap": {}});
        test_write.live["spec"]["template"]["spec"]["volumes"] = json!([invalid_volume]);
        assert!(test_write.find(&CHECK).is_empty());
    }

    #[test]
    fn a_source_that_the_api_server_has_dropped_or_may_drop_is_no_conflict() {
        let with_variable = |variable: Value| workload(&json!({"name": "c", "env": [variable]}));
        let leftovers = |source: Value| {
            let live = with_variable(json!({"name": "A", "value": "a"}));
            let sent = with_variable(json!({"name": "A", "value": "a", "valueFrom": source}));
            TestWrite::new(Kind::DEPLOYMENT, &live, &sent)
                .find(&CHECK)
                .len()
        };
        assert_eq!(leftovers(json!({"fieldRef": {}})), 1);
        assert_eq!(leftovers(json!({"fileKeyRef": {}})), 0);
        assert_eq!(leftovers(json!({})), 0);
    }

    #[test]
    fn a_mounted_claim_stays_and_so_nothing_is_repaired() {
        let leftovers = |old_source: &str| {
            let mut test_write = switch_handler(Kind::DEPLOYMENT, &applied("tcpSocket"));
            let mut volume = json!({"name": "v", old_source: {"a": "b"}});
            test_write.live["spec"]["template"]["spec"]["volumes"] = json!([volume]);
            volume["emptyDir"] = json!({});
            test_write.sent["spec"]["template"]["spec"]["volumes"] = json!([volume]);
            test_write.find(&CHECK).len()
        };
        assert_eq!(leftovers("configMap"), 2);
        assert_eq!(leftovers("persistentVolumeClaim"), 0);
        assert_eq!(leftovers("ephemeral"), 0);
    }

    #[test]
    fn the_warning_names_the_hand_edit_that_is_undone() {
        let mut test_write = switch_handler(Kind::DEPLOYMENT, &applied("tcpSocket"));
        let finding = test_write.find(&CHECK).remove(0);
        assert!(
            finding
                .problem
                .starts_with("is left over from a hand edit by kubectl-edit,")
        );
        assert!(finding.remedy.starts_with("Removing it undoes that change"));

        test_write.live["metadata"]["managedFields"] = json!([]);
        let finding = test_write.find(&CHECK).remove(0);
        assert!(finding.problem.starts_with("is left over from before,"));
        assert_eq!(finding.remedy, "Nothing has to change in Git");
    }

    #[test]
    fn a_port_gives_way_only_to_one_with_its_name() {
        let old = json!({"name": "http", "port": 80});
        let new = json!({"name": "http", "port": 8080});
        let other = json!({"name": "admin", "port": 90});
        let live = service(&json!([old, other]));
        let test_write = TestWrite::new(Kind::SERVICE, &live, &service(&json!([new, old, other])));
        let repaired = test_write.repaired(&test_write.find(&CHECK));
        assert_eq!(repaired, service(&json!([new, other])));
    }
}
