//! The table's rows for configuration, quotas and RBAC.

use std::collections::BTreeSet;

use super::section::{RECREATE, Section, kept_alone_if};
use crate::model::Write;
use crate::model::constraint::Constraint;
use crate::object::Kind;

const RENAME: &str = "Give the object a new name in Git, or run `gitops-guard stuck` for the `mend` command that recreates it";

pub fn sections() -> Vec<Section> {
    vec![
        config_map(),
        secret(),
        resource_quota(),
        binding("RoleBinding"),
        binding("ClusterRoleBinding"),
    ]
}

fn config_map() -> Section {
    let row = fixed_if_marked_immutable(&["immutable", "data", "binaryData"]);
    Section::new(Kind::new("", "ConfigMap"), RENAME, vec![row])
}

fn secret() -> Section {
    let rows = vec![
        // Each type of Secret requires certain keys, so the live type is restored only if the keys are unchanged.
        Constraint::fixed(&["type"])
            .kept_with(|write, _| kept_alone_if(has_same_keys(write, "data"))),
        fixed_if_marked_immutable(&["immutable"]),
        // Never restored, because the patch would carry the Secret's values into the audit log.
        fixed_if_marked_immutable(&["data"]).never_kept(),
    ];
    Section::new(Kind::SECRET, RENAME, rows)
}

fn resource_quota() -> Section {
    // A scope allows only certain resources in `hard`, so the live scopes are restored only if those are unchanged.
    let scopes = Constraint::fixed(&["spec.scopes"])
        .whole()
        .unordered()
        .kept_with(|write, _| kept_alone_if(has_same_keys(write, "spec.hard")));
    Section::new(Kind::new("", "ResourceQuota"), RECREATE, vec![scopes])
}

fn binding(kind: &'static str) -> Section {
    // The live role is restored only if the subjects are unchanged. New subjects would get a role that Git never gave
    // them.
    let role = Constraint::fixed(&["roleRef"])
        .whole()
        .kept_with(|write, _| kept_alone_if(!write.differs("subjects")));
    let remedy = "Give the binding a new name in Git, or run `gitops-guard stuck` for the `mend` command that \
                  recreates it without interrupting the access that it grants";
    Section::new(
        Kind::new("rbac.authorization.k8s.io", kind),
        remedy,
        vec![role],
    )
}

fn fixed_if_marked_immutable(paths: &[&str]) -> Constraint {
    Constraint::fixed(paths).when("`immutable` is true", |write| {
        write.live.get("immutable").is_true()
    })
}

fn has_same_keys(write: &Write<'_>, map_path: &str) -> bool {
    let map = write.pair(map_path);
    let live_keys: BTreeSet<_> = map.live.members().map(|(key, _)| key).collect();
    let sent_keys: BTreeSet<_> = map.sent.members().map(|(key, _)| key).collect();
    live_keys == sent_keys
}
