//! The webhook's rule that preserves what controllers wrote, when a repaired replace would wipe it. Despite the rule's
//! name, that covers spec and data as well as metadata.
//!
//! A replace (a PUT) drops all that the manifest does not mention. If it passes only because the guard repaired it, the
//! guard is responsible for that damage: a CRD must not lose its injected caBundle, nor a claim its owner and its
//! protection finalizer. A patch drops only what its sender means to, so nothing is put back after a patch.

use super::controller_values::{self, StillOwned};
use super::unowned;
use super::wiped::{WipedValue, WipedValues};
use crate::model::{Class, Finding, Kinds, Operation, Phase, Rule, Scope};
use crate::object::managed::Entry;
use crate::object::patch::Edit;
use crate::object::{Json, Pair, Path, PathStep};
use crate::rules::merge::field_managers::{FieldManagers, Manifest};
use crate::rules::merge::patch_or_replace::is_patch;
use crate::rules::{Check, Context, Run, data};

pub static CONTROLLER_METADATA: Rule = Rule {
    id: "controller-metadata",
    class: Class::Safeguard,
    scope: Scope::Writes {
        phases: &[Phase::Mutate],
        operations: &[Operation::Update],
        kinds: Kinds::All,
    },
    about: "A replace that the guard has repaired would erase what controllers have written to the object, such as \
            finalizers and annotations. The guard keeps each field that a controller owns in managedFields and that \
            the manifest does not set.",
};

pub const CHECK: Check = Check {
    rules: &[&CONTROLLER_METADATA],
    run: Run::AfterRepair(check),
};

const PROBLEM: &str = "would lose what controllers have written there";
const REMEDY: &str = "Apply the object rather than replace it";
/// A write that would wipe more values than this is refused, which bounds the size of the patch.
const MAX_VALUES: usize = 1_000;

fn check<'a>(context: &Context<'a>, earlier_repairs: &[&Edit<'a>]) -> Vec<Finding<'a>> {
    if is_patch(context) {
        return Vec::new();
    }
    let managers = FieldManagers::new(context, Manifest::Whole(context.write.sent));
    let (controllers, non_controllers): (Vec<_>, Vec<_>) = context
        .live_entries()
        .iter()
        .partition(|entry| managers.is_controller(entry));
    let non_controller_fields: Vec<Json<'a>> =
        non_controllers.into_iter().map(Entry::fields).collect();

    let mut wiped = WipedValues::new(earlier_repairs);
    let mut ownership = OwnershipEdits::new(context);
    for controller in controllers {
        // A replace of the object leaves its status alone.
        if controller.whole.get("subresource").is("status") {
            continue;
        }
        let sent_entry = managers.entry_after_write(controller);
        let loses_nothing =
            sent_entry.is_some_and(|entry| entry.fields().text() == controller.fields().text());
        if loses_nothing {
            continue;
        }
        let still_owned = controller_values::collect(
            &context.write,
            controller,
            &non_controller_fields,
            &mut wiped,
        );
        if let Some(still_owned) = still_owned {
            ownership.give_back(controller, sent_entry, &still_owned);
        }
    }
    unowned::collect(context, &non_controller_fields, &mut wiped);

    let mut findings = findings_for(context, &wiped.into_outermost());
    let last_repaired = findings
        .iter_mut()
        .rfind(|finding| !finding.repair.is_empty());
    if let Some(finding) = last_repaired {
        finding.repair.extend(ownership.edits);
    }
    findings
}

fn findings_for<'a>(context: &Context<'a>, values: &[WipedValue<'a>]) -> Vec<Finding<'a>> {
    if values.len() > MAX_VALUES {
        return vec![finding_at(reported_parent(&values[0].path))];
    }
    let mut findings = Vec::new();
    for group in values.chunk_by(|first, second| share_a_finding(&first.path, &second.path)) {
        let finding = finding_at(reported_path(group));
        // A Secret's data and annotations cannot be put back, because the patch would reach the audit log. So the
        // finding gets no repair, which refuses the write. With the `stale-resource-version: overwrite` opt-in the user
        // has accepted losing what others wrote there, so there is no finding and the values are wiped.
        let may_be_patched = group
            .iter()
            .all(|value| data::may_show(context.write.kind, &value.path));
        if may_be_patched {
            let repair = group.iter().map(edit_to_put_back).collect();
            findings.push(finding.repaired_by(repair));
        } else if !context.settings.overwrite_stale {
            findings.push(finding);
        }
    }
    findings
}

/// Whether two wiped values are reported in one finding. Siblings are, except for the direct members of `metadata` and
/// `spec`, such as `metadata.finalizers`, which each get a finding that names them.
fn share_a_finding(first: &Path, second: &Path) -> bool {
    let gets_own_finding =
        first.depth() <= 2 && matches!(first.keys().next(), Some("metadata" | "spec"));
    !gets_own_finding
        && first.depth() == second.depth()
        && reported_parent(first) == reported_parent(second)
}

/// The path that the finding for `group` shows: that of its only member, or else that of the parent. List items are
/// always reported by their list.
fn reported_path(group: &[WipedValue<'_>]) -> Path {
    match group {
        [only] if matches!(only.path.last(), Some(PathStep::Key(_))) => only.path.clone(),
        _ => reported_parent(&group[0].path),
    }
}

/// The parent of `path`, or `path` itself for a top-level field, whose parent has no name to show.
fn reported_parent(path: &Path) -> Path {
    if path.depth() > 1 {
        path.parent()
    } else {
        path.clone()
    }
}

fn finding_at<'a>(path: Path) -> Finding<'a> {
    Finding::at(&CONTROLLER_METADATA, path, PROBLEM, REMEDY)
}

fn edit_to_put_back<'a>(value: &WipedValue<'a>) -> Edit<'a> {
    Edit::restoring(Pair {
        path: value.path.clone(),
        live: value.live,
        sent: Json::ABSENT,
    })
}

/// The edits to managedFields that make the controllers own the restored values again. The API server has already
/// removed that ownership, and the next replace would wipe values that nobody owns.
struct OwnershipEdits<'a> {
    next_entry_index: usize,
    edits: Vec<Edit<'a>>,
}

impl<'a> OwnershipEdits<'a> {
    fn new(context: &Context<'a>) -> Self {
        Self {
            next_entry_index: context.sent_entries().len(),
            edits: Vec::new(),
        }
    }

    fn give_back(
        &mut self,
        live_entry: &Entry<'a>,
        sent_entry: Option<&Entry<'a>>,
        still_owned: &StillOwned,
    ) {
        if let Some(sent_entry) = sent_entry {
            self.set_fields(sent_entry.path(), live_entry, still_owned);
            return;
        }
        let index = self.next_entry_index;
        self.next_entry_index += 1;
        let entry_path = Path::of("metadata.managedFields").item(index, index);
        self.edits
            .push(Edit::Insert(entry_path.clone(), live_entry.whole));
        if !matches!(still_owned, StillOwned::All) {
            self.set_fields(entry_path, live_entry, still_owned);
        }
    }

    fn set_fields(&mut self, entry_path: Path, live_entry: &Entry<'a>, still_owned: &StillOwned) {
        let fields = still_owned.text(live_entry.fields()).unwrap_or("{}");
        self.edits
            .push(Edit::SetNew(entry_path.key("fieldsV1"), fields.to_owned()));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::object::Kind;
    use crate::rules::test_write::TestWrite;

    const WIDGET: Kind<'static> = Kind::new("example.com", "Widget");

    fn entry(manager: &str, fields: &Value) -> Value {
        json!({"manager": manager, "operation": "Update", "fieldsV1": fields})
    }

    fn spec_entry(manager: &str, spec_fields: &Value) -> Value {
        entry(manager, &json!({"f:spec": spec_fields}))
    }

    fn with_entries(mut object: Value, entries: &[Value]) -> Value {
        object["metadata"]["managedFields"] = json!(entries);
        object
    }

    fn replace(kind: Kind<'static>, live: &Value, sent: Value) -> TestWrite {
        let mut test_write = TestWrite::new(kind, live, &json!({}));
        test_write.sent = sent;
        test_write
    }

    fn stored_after_replace(kind: Kind<'static>, live: &Value, sent: Value) -> Value {
        let test_write = replace(kind, live, sent);
        test_write.repaired(&test_write.find(&CHECK))
    }

    #[test]
    fn a_controllers_fields_stay_with_their_owner_and_an_authors_go() {
        let spec = json!({"size": 1, "zone": "z", "byHand": 1, "old": 1, "block": {"mine": 1, "filled": 1}});
        let operators_fields = json!({"f:size": {}, "f:zone": {}, "f:block": {"f:filled": {}}});
        let entries = [
            spec_entry("helm", &json!({"f:old": {}, "f:block": {"f:mine": {}}})),
            spec_entry("kubectl-edit", &json!({"f:byHand": {}})),
            spec_entry("operator", &operators_fields),
        ];
        let live = with_entries(json!({"spec": spec}), &entries);
        let sent = json!({"metadata": {}, "spec": {"size": 2}});
        let expected = with_entries(
            json!({"spec": {"size": 2, "zone": "z"}}),
            &[spec_entry("operator", &json!({"f:zone": {}}))],
        );
        assert_eq!(stored_after_replace(WIDGET, &live, sent), expected);
    }

    #[test]
    fn what_a_patch_removes_stays_removed() {
        let live = with_entries(
            json!({"metadata": {"uid": "a", "annotations": {"unowned": "1"}}, "spec": {"zone": "z"}}),
            &[spec_entry("operator", &json!({"f:zone": {}}))],
        );
        let removal = json!({"metadata": {"annotations": null}, "spec": {"zone": null}});
        assert!(
            TestWrite::new(WIDGET, &live, &removal)
                .find(&CHECK)
                .is_empty()
        );
    }

    #[test]
    fn a_block_stays_if_an_author_only_repeated_the_controller() {
        let entries = [
            spec_entry("helm", &json!({"f:claimRef": {"f:name": {}}})),
            spec_entry(
                "binder",
                &json!({"f:claimRef": {"f:name": {}, "f:uid": {}}}),
            ),
        ];
        let spec = json!({"claimRef": {"name": "a", "uid": "1"}});
        let live = with_entries(json!({"spec": spec}), &entries);
        let stored = stored_after_replace(Kind::VOLUME, &live, json!({"metadata": {}, "spec": {}}));
        assert_eq!(stored["spec"], spec);
    }

    /// An object with one variable for each letter of `names`.
    fn with_variables(names: &str) -> Value {
        let variables: Value = names.chars().map(|name| json!({"name": name})).collect();
        json!({"metadata": {}, "env": variables})
    }

    fn entry_for_variables(manager: &str, names: &str) -> Value {
        let items: Value = names
            .chars()
            .map(|name| (format!(r#"k:{{"name":"{name}"}}"#), json!({".": {}})))
            .collect();
        entry(manager, &json!({"f:env": items}))
    }

    #[test]
    fn items_go_back_to_their_places() {
        let entries = [
            entry_for_variables("helm", "ab"),
            entry_for_variables("one", "xz"),
            entry_for_variables("two", "y"),
        ];
        let live = with_entries(with_variables("xaybz"), &entries);

        let extended = stored_after_replace(WIDGET, &live, with_variables("abc"));
        assert_eq!(extended["env"], with_variables("xaybzc")["env"]);
        let emptied = stored_after_replace(WIDGET, &live, json!({"metadata": {}}));
        assert_eq!(emptied["env"], with_variables("xyz")["env"]);
    }

    #[test]
    fn nothing_comes_back_beside_a_field_that_excludes_it() {
        let crd = |conversion: Value| json!({"metadata": {}, "spec": {"conversion": conversion}});
        let injected = json!({"f:conversion": {"f:webhook": {"f:caBundle": {}}}});
        let live = with_entries(
            crd(json!({"strategy": "Webhook", "webhook": {"caBundle": "a"}})),
            &[spec_entry("injector", &injected)],
        );
        let no_webhook = replace(Kind::CRD, &live, crd(json!({"strategy": "None"})));
        assert!(no_webhook.find(&CHECK).is_empty());

        let controlled_by = |uid: &str| {
            let owner = json!({"uid": uid, "controller": true});
            json!({"metadata": {"ownerReferences": [owner]}})
        };
        let reference = json!({"f:metadata": {"f:ownerReferences": {r#"k:{"uid":"a"}"#: {}}}});
        let live = with_entries(controlled_by("a"), &[entry("operator", &reference)]);
        let other_controller = replace(WIDGET, &live, controlled_by("b"));
        assert!(other_controller.find(&CHECK).is_empty());
    }

    #[test]
    fn what_nobody_owns_stays_unless_an_author_may_have_set_it() {
        let live = json!({"metadata": {
            "finalizers": ["protection", "mine"],
            "annotations": {"pv.kubernetes.io/bind-completed": "yes", "injected": "1", "mine": "1"},
        }});
        let helms_fields = json!({"f:metadata": {
            "f:finalizers": {r#"v:"mine""#: {}},
            "f:annotations": {"f:mine": {}},
        }});
        let kept_metadata = |live: &Value| {
            stored_after_replace(Kind::CLAIM, live, json!({"metadata": {}}))["metadata"].take()
        };
        assert_eq!(
            kept_metadata(&with_entries(live.clone(), &[entry("helm", &helms_fields)])),
            json!({
                "finalizers": ["protection"],
                "annotations": {"pv.kubernetes.io/bind-completed": "yes", "injected": "1"},
            })
        );
        assert_eq!(
            kept_metadata(&live),
            json!({
                "finalizers": ["protection", "mine"],
                "annotations": {"pv.kubernetes.io/bind-completed": "yes"},
            })
        );
    }

    #[test]
    fn a_secrets_values_are_kept_by_a_refusal() {
        let live = with_entries(
            json!({"data": {"tls.key": "a2V5"}}),
            &[entry("issuer", &json!({"f:data": {"f:tls.key": {}}}))],
        );
        let sent = json!({"metadata": {}, "data": {}});
        let findings = replace(Kind::SECRET, &live, sent).find(&CHECK);
        assert_eq!(findings.len(), 1);
        assert!(findings[0].repair.is_empty() && findings[0].live.is_absent());
    }
}
