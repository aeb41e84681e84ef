//! Finds the unions (groups of mutually exclusive fields) in which a write sets a new field beside an old one. The rule
//! in the `leftover` module then decides whether the old field may be dropped.

use std::borrow::Cow;
use std::collections::HashMap;

use super::unions::{self, Dependent, Field, Ports, Union, follow, members_set_in};
use crate::model::Write;
use crate::model::constraint::MAX_DIFFERENCES;
use crate::object::lookup::{identity, items_by_identity};
use crate::object::{Json, Kind, Pair, Path};

/// Two fields of the sent object that the API server does not accept together.
pub struct Conflict {
    /// The field that the live object has too.
    pub old: Path,
    /// The field that the write sets.
    pub new: Path,
    pub old_field: OldField,
    /// Whether the old field is as in the live object. It is not if a merge has pruned the parts that the sender owned.
    pub is_old_unchanged: bool,
}

/// What is special about the old field of a conflict.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OldField {
    Ordinary,
    /// Its parent is invalid without it or another member, as a probe is without a handler.
    RequiredChoice,
    /// It is a block that the API server fills with defaults.
    Defaulted,
    /// It is a port with a different name from the new port, so the sender may want both. The two conflict only because
    /// one of them has no name.
    PortOfAnotherName,
}

/// Finds the conflicts in the sent object. The search stops soon after it has found more than [`MAX_DIFFERENCES`].
pub fn find(write: &Write<'_>) -> Vec<Conflict> {
    let Some(root) = unions::of_kind(write.kind) else {
        return Vec::new();
    };
    let whole_object = Pair {
        path: Path::default(),
        live: write.live,
        sent: write.sent,
    };
    let mut search = Search {
        write,
        conflicts: Vec::new(),
    };
    search.visit(&root, &whole_object);

    let mut conflicts = search.conflicts;
    if !conflicts.is_empty() && !validates_pod_template(write, &root) {
        let template = Path::of("spec.template");
        conflicts.retain(|conflict| !conflict.old.starts_with(&template));
    }
    conflicts
}

/// Whether the API server validates the pod template in this write. For a `StatefulSet` it does so only since
/// Kubernetes 1.34, and only if the live template is valid.
fn validates_pod_template(write: &Write<'_>, root: &Field) -> bool {
    write.kind != Kind::STATEFUL_SET || (write.is_at_least(34) && !root.is_violated_in(write.live))
}

struct Search<'w> {
    write: &'w Write<'w>,
    conflicts: Vec<Conflict>,
}

impl Search<'_> {
    fn visit(&mut self, field: &Field, value: &Pair<'_>) {
        for union in field.unions {
            match union {
                Union::AtMostOneOf(members) => {
                    self.check_one_of(members, OldField::Ordinary, value);
                }
                Union::ExactlyOneOf(members) => {
                    self.check_one_of(members, OldField::RequiredChoice, value);
                }
                Union::Dependent(dependent) => self.check_dependent(dependent, value),
                Union::Ports(ports) => self.check_ports(ports, value),
            }
        }
        for child in field.children {
            let live = value.live.get(child.key);
            let sent = value.sent.get(child.key);
            if !is_edited(live, sent) || self.conflicts.len() > MAX_DIFFERENCES {
                continue;
            }
            let path = value.path.clone().key(child.key);
            let child_value = Pair { path, live, sent };
            match child.merge_key {
                Some(merge_key) => self.visit_items(child, merge_key, &child_value),
                None => self.visit(child, &child_value),
            }
        }
    }

    fn visit_items(&mut self, field: &Field, merge_key: &str, list: &Pair<'_>) {
        let live_items = items_by_identity(list.live, &[merge_key]);
        for (sent_index, sent) in list.sent.items().enumerate() {
            let Some(live_item) = live_items.get(&identity(sent, &[merge_key])) else {
                continue;
            };
            let live = live_item.value;
            if is_edited(live, sent) {
                let path = list.path.clone().item(live_item.position, sent_index);
                self.visit(field, &Pair { path, live, sent });
            }
        }
    }

    fn check_one_of(&mut self, members: &[&'static str], old_field: OldField, parent: &Pair<'_>) {
        let [first, second] = members_set_in(parent.sent, members)[..] else {
            return;
        };
        let is_new = |member| parent.live.get(member).is_absent();
        let (old, new) = if is_new(first) {
            (second, first)
        } else {
            (first, second)
        };
        if is_new(new) && !unions::may_be_dropped_by_gate(self.write, new, parent.sent.get(new)) {
            self.record(parent, &[old], &[new], old_field);
        }
    }

    fn check_dependent(&mut self, dependent: &Dependent, parent: &Pair<'_>) {
        if !dependent.is_violated_in(parent.sent) {
            return;
        }
        let member = dependent.member;
        let discriminator = dependent.discriminator;
        if dependent.is_allowed_in(parent.live) {
            let old_field = if dependent.is_default() {
                OldField::Defaulted
            } else {
                OldField::Ordinary
            };
            self.record(parent, member, discriminator, old_field);
        } else if dependent.is_default() && follow(parent.live, member).is_absent() {
            // The write adds the member and relies on the default type, so the old type is in the way.
            self.record(parent, discriminator, member, OldField::Ordinary);
        }
    }

    /// Records a conflict if the old field comes from the live object. `old` and `new` are the keys
    /// that lead from `parent` to the two fields.
    fn record(&mut self, parent: &Pair<'_>, old: &[&str], new: &[&str], old_field: OldField) {
        let live = follow(parent.live, old);
        let sent = follow(parent.sent, old);
        let is_old_unchanged = live.text() == sent.text();
        // An old field that has changed is a leftover only if it is an object, which a merge can prune in part. Any
        // other value changes only if the sender sets it.
        if live.is_absent() || !(is_old_unchanged || sent.is_object()) {
            return;
        }
        self.conflicts.push(Conflict {
            old: extended(&parent.path, old),
            new: extended(&parent.path, new),
            old_field,
            is_old_unchanged,
        });
    }

    /// Finds old ports that clash with new ones. Ports merge by number, so a renumbered port ends up in the list twice.
    fn check_ports(&mut self, ports: &Ports, parent: &Pair<'_>) {
        let live_list = parent.live.get("ports");
        let sent_list = parent.sent.get("ports");
        if live_list.text() == sent_list.text() {
            return;
        }
        let keys = ["name", ports.number_key, "protocol"];
        let live_ports = items_by_identity(live_list, &keys);
        let mut new_index_by_name: HashMap<Cow<'_, str>, usize> = HashMap::new();
        for (index, port) in sent_list.items().enumerate() {
            if !live_ports.contains_key(&identity(port, &keys)) {
                new_index_by_name.insert(port.get("name").string(), index);
            }
        }
        let first_new_index = new_index_by_name.values().min();

        let list_path = parent.path.clone().key("ports");
        for (sent_index, port) in sent_list.items().enumerate() {
            let Some(live_port) = live_ports.get(&identity(port, &keys)) else {
                continue;
            };
            if live_port.value.text() != port.text() {
                continue;
            }
            let name = port.get("name").string();
            let new_index = if !name.is_empty() && new_index_by_name.contains_key(&name) {
                new_index_by_name.get(&name)
            } else if !ports.must_be_named {
                None
            } else if name.is_empty() {
                first_new_index
            } else if live_ports.len() == 1 {
                // A new port with no name is valid only as the only port.
                new_index_by_name.get("")
            } else {
                None
            };
            let Some(&new_index) = new_index else {
                continue;
            };
            let old_field = if new_index_by_name.contains_key(&name) {
                OldField::Ordinary
            } else {
                OldField::PortOfAnotherName
            };
            self.conflicts.push(Conflict {
                old: list_path.clone().item(live_port.position, sent_index),
                new: list_path.clone().item(new_index, new_index),
                old_field,
                is_old_unchanged: true,
            });
        }
    }
}

/// Whether both objects have the value, and the write changes it.
fn is_edited(live: Json<'_>, sent: Json<'_>) -> bool {
    live.is_present() && sent.is_present() && live.text() != sent.text()
}

fn extended(path: &Path, keys: &[&str]) -> Path {
    keys.iter().fold(path.clone(), |path, key| path.key(key))
}
