use std::collections::BTreeSet;

use super::{RECREATE, Section};
use crate::object::{Json, Kind};
use crate::rules::row::Row;

pub fn sections() -> Vec<Section> {
    let sealed = |paths| Row::fixed(paths).when("`immutable` is true", |change| change.live.get("immutable").is_true());
    let remedy = "Give the object a new name in Git, or delete it so that the next sync recreates it";
    let secret = [
        // Each type demands keys of its own.
        Row::fixed(&["type"])
            .kept_with(|change, _| (keys(change.live, "data") == keys(change.sent, "data")).then(Vec::new)),
        sealed(&["immutable"]),
        sealed(&["data"]).never_kept(),
    ];
    let scopes = Row::fixed(&["spec.scopes"])
        .whole()
        .unordered()
        .kept_with(|change, _| (keys(change.live, "spec.hard") == keys(change.sent, "spec.hard")).then(Vec::new));
    vec![
        Section::new(Kind::new("", "ConfigMap"), remedy, [sealed(&["immutable", "data", "binaryData"])]),
        Section::new(Kind::SECRET, remedy, secret),
        Section::new(Kind::new("", "ResourceQuota"), RECREATE, [scopes]),
        binding("RoleBinding"),
        binding("ClusterRoleBinding"),
    ]
}

fn binding(kind: &'static str) -> Section {
    // Keeping the old role for new subjects would grant them what Git never did.
    let role = Row::fixed(&["roleRef"]).whole().kept_with(|change, _| (!change.differs("subjects")).then(Vec::new));
    let remedy = "Give the binding a new name in Git, or delete it so that the next sync recreates it";
    Section::new(Kind::new("rbac.authorization.k8s.io", kind), remedy, [role])
}

fn keys<'a>(object: Json<'a>, map: &str) -> BTreeSet<std::borrow::Cow<'a, str>> {
    object.at(map).members().map(|(key, _)| key).collect()
}
