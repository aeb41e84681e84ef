//! What a repaired PUT would wipe.
//!
//! A PUT drops all that the manifest does not mention. When it passes only thanks to the guard, the guard answers for
//! that too: a CRD must not lose its injected caBundle, nor a claim its owner and its protection finalizer. A patch
//! drops only what its sender means to, so nothing is put back there.

use smallvec::SmallVec;

use super::unowned;
use super::wiped::{Lasting, Wiped};
use crate::model::{Class, Finding, Kinds, Operation, Phase, Rule, Scope};
use crate::object::managed::Entry;
use crate::object::patch::Edit;
use crate::object::{Json, Pair, Path, Step};
use crate::rules::merge::standing::{Manifest, Standings};
use crate::rules::merge::verb::is_merge;
use crate::rules::{Check, Context, Run, data};

pub static CONTROLLER_METADATA: Rule = Rule {
    id: "controller-metadata",
    class: Class::Safeguard,
    scope: Scope::Writes {
        phases: &[Phase::Mutate],
        operations: &[Operation::Update],
        kinds: Kinds::All,
    },
    about: "A replace that passes only thanks to a repair would wipe what controllers put in the object. The guard \
            keeps whatever managedFields gives to a controller and the manifest does not set.",
};

pub const CHECK: Check = Check {
    rules: &[&CONTROLLER_METADATA],
    run: Run::AfterRepair(check),
};

const PROBLEM: &str = "would lose what controllers put there";
const REMEDY: &str = "Apply the object rather than replace it";
/// A write that would take more is refused, which bounds the patch.
const MAX_VALUES: usize = 1_000;

fn check<'a>(context: &Context<'a>, made: &[&Edit<'a>]) -> Vec<Finding<'a>> {
    if is_merge(context) {
        return Vec::new();
    }
    let standings = Standings::new(context, Manifest::Whole(context.write.sent));
    let (controllers, authors): (SmallVec<[_; 4]>, SmallVec<[_; 4]>) = context
        .live_entries()
        .iter()
        .partition(|entry| standings.is_controller(entry));
    let authored: SmallVec<[_; 2]> = authors.into_iter().map(Entry::fields).collect();

    let mut wiped = Wiped::new(context, made);
    let mut ownership = Ownership {
        end: context.sent_entries().len(),
        edits: Vec::new(),
    };
    for entry in controllers
        .into_iter()
        .filter(|entry| !entry.whole.get("subresource").is("status"))
    {
        let twin = standings.twin(entry);
        if twin.is_none_or(|twin| twin.fields().text() != entry.fields().text())
            && let Some(lasting) = wiped.take_from(entry, &authored)
        {
            ownership.give_back(entry, twin, &lasting);
        }
    }
    unowned::note(context, &authored, &mut wiped);

    let mut values = wiped.into_values();
    if values.len() > MAX_VALUES {
        return vec![Finding::at(
            &CONTROLLER_METADATA,
            Path(parent(&values[0].0).into()),
            PROBLEM,
            REMEDY,
        )];
    }
    // What lies right under `metadata` or `spec` has a name that is worth giving.
    let neighbours = values.chunk_by_mut(|(a, _), (b, _)| {
        is_part(a) && a.0.len() == b.0.len() && parent(a) == parent(b)
    });
    let mut findings: Vec<_> = neighbours
        .filter_map(|values| finding(context, values))
        .collect();
    if let Some(last) = findings
        .iter_mut()
        .rfind(|finding| !finding.repair.is_empty())
    {
        last.repair.append(&mut ownership.edits);
    }
    findings
}

fn is_part(path: &Path) -> bool {
    path.0.len() > 2 || !matches!(path.keys().next(), Some("metadata" | "spec"))
}

fn parent(path: &Path) -> &[Step] {
    &path.0[..(path.0.len() - 1).max(1)]
}

/// The API server has already struck the wiped fields from managedFields. Left so, the next replace would wipe them.
struct Ownership<'a> {
    end: usize,
    edits: Vec<Edit<'a>>,
}

impl<'a> Ownership<'a> {
    fn give_back(&mut self, live: &Entry<'a>, twin: Option<&Entry<'a>>, lasting: &Lasting) {
        let path = twin.map_or_else(
            || Path::of("metadata.managedFields").item(self.end, self.end),
            Entry::path,
        );
        if twin.is_none() {
            self.end += 1;
            self.edits.push(Edit::Insert(path.clone(), live.whole));
        }
        if twin.is_some() || !matches!(lasting, Lasting::All) {
            let fields = lasting.text(live.fields()).unwrap_or("{}").to_owned();
            self.edits.push(Edit::SetNew(path.key("fieldsV1"), fields));
        }
    }
}

/// One finding for the values of one parent, whose paths it takes.
fn finding<'a>(context: &Context<'a>, values: &mut [(Path, Json<'a>)]) -> Option<Finding<'a>> {
    let (first, _) = values.first()?;
    let is_whole = values.len() == 1 && matches!(first.0.last(), Some(Step::Key(_)));
    let path = if is_whole {
        first.clone()
    } else {
        Path(parent(first).into())
    };
    let finding = Finding::at(&CONTROLLER_METADATA, path, PROBLEM, REMEDY);
    // A patch reaches the audit log, so a Secret's values are kept by refusing the write.
    if !values
        .iter()
        .all(|(path, _)| data::may_show(context.write.kind, path))
    {
        return (!context.settings.overwrite_stale).then_some(finding);
    }
    let restore = |(path, live): &mut (Path, Json<'a>)| {
        Edit::restoring(Pair {
            path: std::mem::take(path),
            live: *live,
            sent: Json::ABSENT,
        })
    };
    Some(finding.repaired_by(values.iter_mut().map(restore).collect()))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::object::Kind;
    use crate::rules::trial::Trial;

    const WIDGET: Kind<'static> = Kind::new("example.com", "Widget");

    fn entry(manager: &str, fields: &Value) -> Value {
        json!({"manager": manager, "operation": "Update", "fieldsV1": fields})
    }

    fn owned(mut object: Value, entries: &[Value]) -> Value {
        object["metadata"]["managedFields"] = json!(entries);
        object
    }

    fn replace(kind: Kind<'static>, live: &Value, sent: Value) -> Trial {
        Trial {
            sent,
            ..Trial::new(kind, live, &json!({}))
        }
    }

    fn stored(trial: &Trial) -> Value {
        trial.repaired(&trial.find(&CHECK))
    }

    #[test]
    fn a_controllers_fields_stay_with_their_owner_and_an_authors_go() {
        let spec = json!({"size": 1, "zone": "z", "byHand": 1, "old": 1, "block": {"mine": 1, "filled": 1}});
        let operator = |fields| entry("operator", &json!({"f:spec": fields}));
        let live = owned(
            json!({"spec": spec}),
            &[
                entry(
                    "helm",
                    &json!({"f:spec": {"f:old": {}, "f:block": {"f:mine": {}}}}),
                ),
                entry("kubectl-edit", &json!({"f:spec": {"f:byHand": {}}})),
                operator(json!({"f:size": {}, "f:zone": {}, "f:block": {"f:filled": {}}})),
            ],
        );
        let expected = owned(
            json!({"spec": {"size": 2, "zone": "z"}}),
            &[operator(json!({"f:zone": {}}))],
        );
        assert_eq!(
            stored(&replace(
                WIDGET,
                &live,
                json!({"metadata": {}, "spec": {"size": 2}})
            )),
            expected
        );
    }

    #[test]
    fn what_a_patch_removes_stays_removed() {
        let live = json!({"metadata": {"uid": "a", "annotations": {"unowned": "1"}}, "spec": {"zone": "z"}});
        let live = owned(
            live,
            &[entry("operator", &json!({"f:spec": {"f:zone": {}}}))],
        );
        let removal = json!({"metadata": {"annotations": null}, "spec": {"zone": null}});
        assert!(Trial::new(WIDGET, &live, &removal).find(&CHECK).is_empty());
    }

    #[test]
    fn a_block_stays_if_an_author_only_repeated_the_controller() {
        let claim = |fields| json!({"f:spec": {"f:claimRef": fields}});
        let entries = [
            entry("helm", &claim(json!({"f:name": {}}))),
            entry("binder", &claim(json!({"f:name": {}, "f:uid": {}}))),
        ];
        let live = owned(
            json!({"spec": {"claimRef": {"name": "a", "uid": "1"}}}),
            &entries,
        );
        assert_eq!(
            stored(&replace(
                Kind::VOLUME,
                &live,
                json!({"metadata": {}, "spec": {}})
            ))["spec"],
            live["spec"]
        );
    }

    #[test]
    fn items_go_back_to_their_places() {
        let env = |names: &str| json!({"metadata": {}, "env": Value::from_iter(names.chars().map(|name| json!({"name": name})))});
        let claims = |names: &str| json!({"f:env": Value::from_iter(names.chars().map(|name| (format!(r#"k:{{"name":"{name}"}}"#), json!({".": {}}))))});
        let live = owned(
            env("xaybz"),
            &[
                entry("helm", &claims("ab")),
                entry("one", &claims("xz")),
                entry("two", &claims("y")),
            ],
        );
        assert_eq!(
            stored(&replace(WIDGET, &live, env("abc")))["env"],
            env("xaybzc")["env"]
        );
        assert_eq!(
            stored(&replace(WIDGET, &live, json!({"metadata": {}})))["env"],
            env("xyz")["env"]
        );
    }

    #[test]
    fn nothing_comes_back_beside_its_rival() {
        let conversion =
            |conversion: Value| json!({"metadata": {}, "spec": {"conversion": conversion}});
        let injector = entry(
            "injector",
            &json!({"f:spec": {"f:conversion": {"f:webhook": {"f:caBundle": {}}}}}),
        );
        let live = owned(
            conversion(json!({"strategy": "Webhook", "webhook": {"caBundle": "a"}})),
            &[injector],
        );
        assert!(
            replace(Kind::CRD, &live, conversion(json!({"strategy": "None"})))
                .find(&CHECK)
                .is_empty()
        );

        let controlled = |uid: &str| json!({"metadata": {"ownerReferences": [{"uid": uid, "controller": true}]}});
        let operator = entry(
            "operator",
            &json!({"f:metadata": {"f:ownerReferences": {r#"k:{"uid":"a"}"#: {}}}}),
        );
        assert!(
            replace(
                WIDGET,
                &owned(controlled("a"), &[operator]),
                controlled("b")
            )
            .find(&CHECK)
            .is_empty()
        );
    }

    #[test]
    fn what_nobody_owns_stays_unless_an_author_may_have_set_it() {
        let annotations =
            json!({"pv.kubernetes.io/bind-completed": "yes", "injected": "1", "mine": "1"});
        let live =
            json!({"metadata": {"finalizers": ["protection", "mine"], "annotations": annotations}});
        let author = entry(
            "helm",
            &json!({"f:metadata": {"f:finalizers": {r#"v:"mine""#: {}}, "f:annotations": {"f:mine": {}}}}),
        );
        let kept = |live: &Value| {
            stored(&replace(Kind::CLAIM, live, json!({"metadata": {}})))["metadata"].take()
        };
        assert_eq!(
            kept(&owned(live.clone(), &[author])),
            json!({"finalizers": ["protection"], "annotations": {"pv.kubernetes.io/bind-completed": "yes", "injected": "1"}})
        );
        assert_eq!(
            kept(&live),
            json!({"finalizers": ["protection", "mine"], "annotations": {"pv.kubernetes.io/bind-completed": "yes"}})
        );
    }

    #[test]
    fn a_secrets_values_are_kept_by_a_refusal() {
        let live = owned(
            json!({"data": {"tls.key": "a2V5"}}),
            &[entry("issuer", &json!({"f:data": {"f:tls.key": {}}}))],
        );
        let findings =
            replace(Kind::SECRET, &live, json!({"metadata": {}, "data": {}})).find(&CHECK);
        assert!(
            findings.len() == 1 && findings[0].repair.is_empty() && findings[0].live.is_absent()
        );
    }
}
