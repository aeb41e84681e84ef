//! A field that Git no longer has, and that a merge keeps beside its rival.
//!
//! A merge keeps what the sender does not own: a default, or what an earlier manager set. When the manifest switches to
//! another member of a union, the object ends up with both, and the API server refuses it for ever.

use std::borrow::Cow;

use foldhash::HashMap;

use super::recorded::counterpart;
use super::standing::{Manifest, Standings};
use super::unions::{self, Place, Union, follow};
use super::verb::is_merge;
use crate::model::constraint::MAX_DIFFERENCES;
use crate::model::{Class, Finding, Kinds, Operation, Phase, Rule, Scope, Write, last_applied};
use crate::object::lookup::{Members, by_identity, identity};
use crate::object::managed::{self, Entry};
use crate::object::patch::Edit;
use crate::object::{Json, Kind, Pair, Path, Side, Step};
use crate::rules::{Check, Context, Run};

pub static LEFTOVER_FIELD: Rule = Rule {
    id: "leftover-field",
    class: Class::Repairable,
    scope: Scope::Writes {
        phases: &[Phase::Mutate],
        operations: &[Operation::Update],
        kinds: Kinds::All,
    },
    about: "A merge keeps a field that Git no longer has, beside one that excludes it, such as a probe's old handler. \
            The guard drops the old field, unless a live manager owns it.",
};

pub const CHECK: Check = Check {
    rules: &[&LEFTOVER_FIELD],
    run: Run::Find(check),
};

const MAX_DEPTH: usize = 8;

/// A field that the live object has too, beside a rival that the write sets.
struct Suspect {
    path: Path,
    rival: Path,
    role: Role,
    /// A merge may also have pruned the parts of it that the sender owned.
    is_unchanged: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Plain,
    /// What remains of its parent would be invalid, once Git drops that too.
    Essential,
    /// A block that the API server fills with defaults.
    Defaulted,
    /// A port with no name, beside a named one that may be meant to join it.
    Unnamed,
}

fn check<'a>(context: &Context<'a>) -> Vec<Finding<'a>> {
    let write = &context.write;
    let Some(root) = unions::root(write.kind) else {
        return Vec::new();
    };
    let mut search = Search {
        write,
        found: Vec::new(),
    };
    search.visit(
        root,
        &Pair {
            path: Path::default(),
            live: write.live,
            sent: write.sent,
        },
    );
    let mut suspects = search.found;
    // The API server checks the pods of a StatefulSet only since 1.34, and only if they were valid before.
    if write.kind == Kind::STATEFUL_SET
        && !suspects.is_empty()
        && (!write.is_at_least(34) || root.is_broken_in(write.live))
    {
        suspects.retain(|suspect| !suspect.path.starts_with(&Path::of("spec.template")));
    }
    // Dropping only some would be no repair.
    if suspects.is_empty() || suspects.len() > MAX_DIFFERENCES {
        return Vec::new();
    }
    last_applied::with_manifest(context.sent_metadata, |recorded| {
        suspects.retain(|suspect| !is_in_manifest(context, recorded, suspect));
        let standings = Standings::new(context, manifest(context, recorded));
        if suspects
            .iter()
            .any(|suspect| is_held(context, &standings, suspect))
        {
            return Vec::new();
        }
        suspects
            .into_iter()
            .map(|suspect| finding(context, suspect))
            .collect()
    })
}

struct Search<'w> {
    write: &'w Write<'w>,
    found: Vec<Suspect>,
}

impl Search<'_> {
    fn visit(&mut self, place: &Place, pair: &Pair<'_>) {
        place
            .unions
            .iter()
            .for_each(|union| self.judge(union, pair));
        let differ = |live: Json<'_>, sent: Json<'_>| {
            live.is_present() && sent.is_present() && live.text() != sent.text()
        };
        // A pod's parts lie below the index, where each lookup would read them again.
        let [live, sent] = [pair.live, pair.sent].map(|object| {
            let mut values = vec![Json::ABSENT; place.inside.len()];
            for (key, value) in object.members().take_while(|_| !place.inside.is_empty()) {
                if let Some(slot) = place.inside.iter().position(|child| child.key == key) {
                    values[slot] = value;
                }
            }
            values
        });
        for (child, (live, sent)) in place.inside.iter().zip(live.into_iter().zip(sent)) {
            if !differ(live, sent) || self.found.len() > MAX_DIFFERENCES {
                continue;
            }
            let path = pair.path.clone().key(child.key);
            let Some(item_key) = child.item_key else {
                self.visit(child, &Pair { path, live, sent });
                continue;
            };
            let live_items = by_identity(live, &[item_key]);
            for (position, sent) in sent.items().enumerate() {
                if let Some(&(was, live)) = live_items.get(&identity(sent, &[item_key]))
                    && differ(live, sent)
                {
                    self.visit(
                        child,
                        &Pair {
                            path: path.clone().item(was, position),
                            live,
                            sent,
                        },
                    );
                }
            }
        }
    }

    fn judge(&mut self, union: &Union, pair: &Pair<'_>) {
        let path = |keys: &[&str]| {
            keys.iter()
                .fold(pair.path.clone(), |path, key| path.key(key))
        };
        let mut suspect = |keys: &[&str], rival: &[&str], role| {
            let (live, sent) = (follow(pair.live, keys), follow(pair.sent, keys));
            let is_unchanged = live.text() == sent.text();
            if live.is_present() && (is_unchanged || sent.is_object()) {
                self.found.push(Suspect {
                    path: path(keys),
                    rival: path(rival),
                    role,
                    is_unchanged,
                });
            }
        };
        match *union {
            Union::OneOf(members) | Union::Chosen(members) => {
                let mut set = members
                    .iter()
                    .filter(|member| pair.sent.get(member).is_present());
                let (Some(&a), Some(&b), None) = (set.next(), set.next(), set.next()) else {
                    return;
                };
                let (old, new) = if pair.live.get(a).is_absent() {
                    (b, a)
                } else {
                    (a, b)
                };
                if pair.live.get(new).is_absent()
                    && !unions::may_be_dropped(self.write, new, pair.sent.get(new))
                {
                    suspect(
                        &[old],
                        &[new],
                        if matches!(union, Union::Chosen(_)) {
                            Role::Essential
                        } else {
                            Role::Plain
                        },
                    );
                }
            }
            Union::Tied {
                member,
                switch,
                needs,
            } => {
                if follow(pair.sent, member).is_absent() || pair.sent.at(switch).is(needs) {
                    return;
                }
                let (switch, is_default) = (
                    Vec::from_iter(switch.split('.')),
                    needs == unions::DEFAULT_STRATEGY,
                );
                if follow(pair.live, &switch).is(needs) {
                    suspect(
                        member,
                        &switch,
                        if is_default {
                            Role::Defaulted
                        } else {
                            Role::Plain
                        },
                    );
                } else if is_default && follow(pair.live, member).is_absent() {
                    suspect(&switch, member, Role::Plain);
                }
            }
            Union::Ports {
                number,
                must_be_named,
            } => {
                let (live, sent) = (pair.live.get("ports"), pair.sent.get("ports"));
                if live.text() != sent.text() {
                    self.judge_ports(
                        &Pair {
                            path: path(&["ports"]),
                            live,
                            sent,
                        },
                        number,
                        must_be_named,
                    );
                }
            }
        }
    }

    fn judge_ports(&mut self, ports: &Pair<'_>, number: &str, must_be_named: bool) {
        let keys = ["name", number, "protocol"];
        let live = by_identity(ports.live, &keys);
        let items = || ports.sent.items().enumerate();
        let new = items().filter(|(_, port)| !live.contains_key(&identity(*port, &keys)));
        let new: HashMap<_, _> = new
            .map(|(position, port)| (port.get("name").string(), position))
            .collect();
        let first_new = new.values().min();
        for (position, port) in items() {
            let name = port.get("name").string();
            let rival = match &*name {
                "" => first_new.filter(|_| must_be_named),
                _ => new.get(&name),
            };
            if let (Some(&rival), Some(&(was, old))) = (rival, live.get(&identity(port, &keys)))
                && old.text() == port.text()
            {
                let role = if name.is_empty() && !new.contains_key("") {
                    Role::Unnamed
                } else {
                    Role::Plain
                };
                let [path, rival] = [(was, position), (rival, rival)]
                    .map(|(was, is)| ports.path.clone().item(was, is));
                self.found.push(Suspect {
                    path,
                    rival,
                    role,
                    is_unchanged: true,
                });
            }
        }
    }
}

fn own_apply<'c, 'a>(context: &'c Context<'a>) -> Option<&'c Entry<'a>> {
    let is_own = |entry: &&Entry<'_>| entry.manager == context.write.sender.field_manager;
    context
        .sent_entries()
        .iter()
        .filter(is_own)
        .find(|entry| entry.operation() == managed::Operation::Apply)
}

fn manifest<'m, 'a: 'm>(context: &Context<'a>, recorded: Json<'m>) -> Manifest<'m> {
    match own_apply(context) {
        _ if recorded.is_object() && context.rewrites_last_applied() => Manifest::Whole(recorded),
        Some(apply) => Manifest::Applied(apply.fields()),
        None => Manifest::Unseen,
    }
}

/// An apply shows its manifest in its entry of managedFields, or in the annotation. Any other patch shows none, and
/// would have removed a field that its sender had set, unless the manifest still had it.
fn is_in_manifest(context: &Context<'_>, recorded: Json<'_>, suspect: &Suspect) -> bool {
    let write = &context.write;
    let owns = |entry: &Entry<'_>, path| entry.owns(write.sent, Side::Sent, path);
    let is_authors_update = |entry: &&Entry<'_>| {
        entry.operation() == managed::Operation::Update && context.is_author(entry)
    };
    let is_update = context
        .sent_entries()
        .iter()
        .filter(is_authors_update)
        .any(|entry| owns(entry, &suspect.rival));
    let is_whole = context.sent_metadata.get("creationTimestamp").is_absent()
        && context.live_metadata.get("creationTimestamp").is_present();
    match own_apply(context) {
        // A block that the manifest sets to null is listed too, with no fields.
        Some(apply) if !is_update && suspect.role == Role::Defaulted => !apply
            .fields_at(write.sent, Side::Sent, &suspect.path)
            .is_blank(),
        Some(apply) if !is_update => owns(apply, &suspect.path),
        _ if is_whole && !is_merge(context) => true,
        _ if recorded.is_object() && context.rewrites_last_applied() => {
            counterpart(recorded, write.sent, Side::Sent, &suspect.path).is_present()
        }
        // A create makes its sender the owner of the defaults too.
        _ => {
            !suspect.is_unchanged
                || (suspect.role != Role::Defaulted && !context.cluster_set(&suspect.path))
        }
    }
}

/// Whether dropping the suspect would take it from someone who may still want it.
fn is_held<'a>(context: &Context<'a>, standings: &Standings<'_, 'a>, suspect: &Suspect) -> bool {
    let (live, path) = (context.write.live, &suspect.path);
    let owners = context
        .live_entries()
        .iter()
        .filter(|entry| entry.owns(live, Side::Live, path));
    let (active, former): (Vec<_>, Vec<_>) = owners.partition(|entry| standings.is_live(entry));
    let takes_over =
        |entry: &&Entry<'a>| standings.is_sender(entry) || standings.is_superseded(entry);
    if suspect.role == Role::Unnamed && !former.iter().any(takes_over) {
        return true;
    }
    // What a controller has only filled in, such as a caBundle, goes with the block that someone else made.
    let inside = |entry: &&Entry<'a>| entry.fields_at(live, Side::Live, path);
    let made = Vec::from_iter(
        former
            .iter()
            .map(inside)
            .filter(|fields| !fields.is_blank()),
    );
    let has_filled_in = |entry: &&Entry<'a>| {
        let filled = inside(entry);
        let is_part = !made.is_empty() && filled.get(".").is_absent();
        is_part
            && standings.is_controller(entry)
            && made.iter().all(|made| are_apart(filled, *made, MAX_DEPTH))
    };
    !active.iter().all(has_filled_in)
}

/// Whether two sets of fields list no value in common.
fn are_apart(a: Json<'_>, b: Json<'_>, depth: usize) -> bool {
    let mut others = Members::of(b);
    let is_apart = |(field, inner): (Cow<'_, str>, _)| {
        field == "." || are_apart(inner, others.get(&field), depth - 1)
    };
    b.is_absent() || (depth > 0 && !a.is_blank() && !b.is_blank() && a.members().all(is_apart))
}

fn finding<'a>(context: &Context<'a>, suspect: Suspect) -> Finding<'a> {
    let Suspect {
        path, rival, role, ..
    } = suspect;
    let shared = path
        .0
        .iter()
        .zip(&rival.0)
        .take_while(|(a, b)| a == b)
        .count();
    let (parent, rival) = (
        Path(path.0[..shared].into()),
        Path(rival.0[shared..].into()),
    );
    let gives_up_parent = |entry: &Entry<'_>| {
        role == Role::Essential
            && !context.is_author(entry)
            && entry.owns(context.write.sent, Side::Sent, &path)
    };
    let mut repair = vec![Edit::Remove(path.clone())];
    repair.extend(context.releases(&parent, gives_up_parent));
    repair.extend(context.releases(&path, |entry| !gives_up_parent(entry)));
    let problem = match rival.0.last() {
        Some(Step::Item { .. }) => {
            "is left over from before, beside the port that replaces it".to_owned()
        }
        _ => format!("is left over from before, and cannot go with the new {rival}"),
    };
    Finding::at(
        &LEFTOVER_FIELD,
        path,
        problem,
        "Nothing has to change in Git",
    )
    .repaired_by(repair)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::LAST_APPLIED;
    use crate::rules::trial::Trial;

    fn probed(probe: &Value) -> Value {
        json!({"spec": {"template": {"spec": {"containers": [{"name": "c", "livenessProbe": probe}]}}}})
    }

    fn entry(manager: &str, operation: &str, handler: &str) -> Value {
        let container = json!({r#"k:{"name":"c"}"#: {".": {}, "f:livenessProbe": {format!("f:{handler}"): {"f:port": {}}}}});
        let fields = json!({"f:spec": {"f:template": {"f:spec": {"f:containers": container}}}});
        json!({"manager": manager, "operation": operation, "fieldsV1": fields})
    }

    /// The probe gains a TCP handler beside its HTTP one.
    fn switch(kind: Kind<'static>, metadata: &Value) -> Trial {
        let mut sent = probed(&json!({"httpGet": {"port": 80}, "tcpSocket": {"port": 80}}));
        sent["metadata"] = metadata.clone();
        let mut live = probed(&json!({"httpGet": {"port": 80}}));
        live["metadata"] = json!({"managedFields": [entry("kubectl-edit", "Update", "httpGet")]});
        Trial {
            field_manager: "kustomize-controller",
            sent,
            ..Trial::new(kind, &live, &json!({}))
        }
    }

    fn applied(handler: &str) -> Value {
        json!({"managedFields": [entry("kubectl-edit", "Update", "httpGet"), entry("kustomize-controller", "Apply", handler)]})
    }

    #[test]
    fn an_apply_drops_the_old_handler_and_its_owners_claim_on_the_probe() {
        let trial = switch(Kind::DEPLOYMENT, &applied("tcpSocket"));
        let repaired = trial.repaired(&trial.find(&CHECK));
        assert_eq!(
            repaired["spec"],
            probed(&json!({"tcpSocket": {"port": 80}}))["spec"]
        );
        let entries = &repaired["metadata"]["managedFields"];
        assert!(
            !entries[0].to_string().contains("Probe")
                && entries[1] == trial.sent["metadata"]["managedFields"][1]
        );
    }

    #[test]
    fn what_the_manifest_has_is_no_leftover() {
        let recorded =
            |probe: Value| json!({"annotations": {LAST_APPLIED: probed(&probe).to_string()}});
        let count = |metadata: Value| switch(Kind::DEPLOYMENT, &metadata).find(&CHECK).len();
        assert_eq!(count(applied("httpGet")), 0);
        assert_eq!(count(recorded(json!({"httpGet": {}, "tcpSocket": {}}))), 0);
        assert_eq!(
            count(recorded(json!({"httpGet": null, "tcpSocket": {}}))),
            1
        );

        let mut replace = switch(Kind::DEPLOYMENT, &json!({}));
        replace.live["metadata"]["creationTimestamp"] = json!("2026-01-01T00:00:00Z");
        assert!(replace.find(&CHECK).is_empty());
    }

    #[test]
    fn what_a_live_manager_owns_is_no_leftover() {
        for (manager, operation) in [
            ("helm-controller", "Update"),
            ("db-operator", "Update"),
            ("tuner", "Apply"),
        ] {
            let mut trial = switch(Kind::DEPLOYMENT, &applied("tcpSocket"));
            trial.live["metadata"]["managedFields"] = json!([
                entry("kustomize-controller", "Apply", "httpGet"),
                entry(manager, operation, "httpGet")
            ]);
            assert!(trial.find(&CHECK).is_empty(), "{manager}");
        }
    }

    #[test]
    fn a_stateful_set_is_left_alone_where_the_api_server_accepts_both() {
        let set = || switch(Kind::STATEFUL_SET, &applied("tcpSocket"));
        assert_eq!(
            [Some(33), Some(34), None].map(|release| set().on(release).find(&CHECK).len()),
            [0, 1, 0]
        );
        let mut was_invalid = set();
        was_invalid.live["spec"]["template"]["spec"]["volumes"] =
            json!([{"name": "v", "secret": {}, "configMap": {}}]);
        assert!(was_invalid.find(&CHECK).is_empty());
    }

    #[test]
    fn a_source_that_the_api_server_has_dropped_or_may_drop_is_no_rival() {
        let pod = |variable: &Value| json!({"spec": {"template": {"spec": {"containers": [{"name": "c", "env": [variable]}]}}}});
        let count = |source: Value| {
            let (live, sent) = (
                json!({"name": "A", "value": "a"}),
                json!({"name": "A", "value": "a", "valueFrom": source}),
            );
            Trial::new(Kind::DEPLOYMENT, &pod(&live), &pod(&sent))
                .find(&CHECK)
                .len()
        };
        assert_eq!(
            [
                json!({"fieldRef": {}}),
                json!({"fileKeyRef": {}}),
                json!({})
            ]
            .map(count),
            [1, 0, 0]
        );
    }

    #[test]
    fn a_port_gives_way_only_to_one_with_its_name() {
        let service = |ports: &[(&str, u16)]| json!({"spec": {"ports": Value::from_iter(ports.iter().map(|(name, port)| json!({"name": name, "port": port})))}});
        let (old, new, other) = (("http", 80), ("http", 8080), ("admin", 90));
        let trial = Trial::new(
            Kind::SERVICE,
            &service(&[old, other]),
            &service(&[new, old, other]),
        );
        assert_eq!(trial.repaired(&trial.find(&CHECK)), service(&[new, other]));
    }
}
