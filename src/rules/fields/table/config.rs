use std::collections::BTreeSet;

use super::section::{RECREATE, Section};
use crate::model::constraint::Constraint;
use crate::object::{Json, Kind};

pub fn sections() -> Vec<Section> {
    let sealed = |paths| {
        Constraint::fixed(paths).when("`immutable` is true", |write| {
            write.live.get("immutable").is_true()
        })
    };
    let remedy =
        "Give the object a new name in Git, or delete it so that the next sync recreates it";
    let secret = [
        // Each type demands keys of its own.
        Constraint::fixed(&["type"]).kept_with(|write, _| {
            (keys(write.live, "data") == keys(write.sent, "data")).then(Vec::new)
        }),
        sealed(&["immutable"]),
        sealed(&["data"]).never_kept(),
    ];
    let scopes = Constraint::fixed(&["spec.scopes"])
        .whole()
        .unordered()
        .kept_with(|write, _| {
            (keys(write.live, "spec.hard") == keys(write.sent, "spec.hard")).then(Vec::new)
        });
    vec![
        Section::new(
            Kind::new("", "ConfigMap"),
            remedy,
            [sealed(&["immutable", "data", "binaryData"])],
        ),
        Section::new(Kind::SECRET, remedy, secret),
        Section::new(Kind::new("", "ResourceQuota"), RECREATE, [scopes]),
        binding("RoleBinding"),
        binding("ClusterRoleBinding"),
    ]
}

fn binding(kind: &'static str) -> Section {
    // Keeping the old role for new subjects would grant them what Git never did.
    let role = Constraint::fixed(&["roleRef"])
        .whole()
        .kept_with(|write, _| (!write.differs("subjects")).then(Vec::new));
    let remedy =
        "Give the binding a new name in Git, or delete it so that the next sync recreates it";
    Section::new(Kind::new("rbac.authorization.k8s.io", kind), remedy, [role])
}

fn keys<'a>(object: Json<'a>, map: &str) -> BTreeSet<std::borrow::Cow<'a, str>> {
    object.at(map).members().map(|(key, _)| key).collect()
}
