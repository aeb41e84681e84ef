//! A password that a chart generates at random on each sync, while a database keeps the first one.
//!
//! To the webhook this is an ordinary update of a Secret. Only `check`, which renders a chart twice, can tell.

use serde_json::Value;

use super::declared::DeclaredObject;
use super::stateful_set::claim_templates;
use crate::gitops::{Reconciler, SyncPolicy, UpdateStrategy};
use crate::model::{Class, Finding, Rule, Scope};
use crate::object::{Kind, Path};

pub static REGENERATED_SECRET: Rule = Rule {
    id: "regenerated-secret",
    class: Class::Advice,
    scope: Scope::Manifests,
    about: "A chart generates a Secret's value at random, in a release that holds data. The sync replaces the value, \
            while the database keeps the old password. Helm's `lookup` prevents that under Flux, but not under Argo CD.",
};

/// The fields of a Secret that hold its values.
pub const VALUE_MAPS: [&str; 2] = ["data", "stringData"];

/// One value of a Secret.
pub struct SecretEntry<'a> {
    /// This is one of [`VALUE_MAPS`].
    pub map: &'static str,
    pub key: &'a str,
}

/// A sync that applies the Secret `new` over `old`.
pub struct SecretSync<'a> {
    pub old: &'a Value,
    pub new: &'a Value,
    /// The entries of `new` that differed between two renders of the same chart.
    pub random_entries: Vec<SecretEntry<'a>>,
    /// Whether the chart calls Helm's `lookup`, with which it can read the live Secret and keep its values.
    pub chart_uses_lookup: bool,
    pub reconciler: Reconciler,
    pub sync_policy: &'a SyncPolicy,
    /// How a message names the Helm release or the application.
    pub release_description: String,
}

/// Finds a value that the sync replaces with a new random one. That is a fault only if the Helm release holds data.
pub fn find(sync: &SecretSync<'_>) -> Option<Finding<'static>> {
    // Argo CD renders charts with `helm template`, in which `lookup` finds nothing.
    let can_keep_values = sync.chart_uses_lookup && sync.reconciler != Reconciler::Application;
    if can_keep_values || sync.sync_policy.update_strategy(sync.new) == UpdateStrategy::Never {
        return None;
    }

    let live = with_placeholder_values(sync.old);
    let mut sent = sync.new.clone();
    sync.sync_policy
        .respect_ignored(Kind::SECRET, &live, &mut sent);

    for &SecretEntry { map, key } in &sync.random_entries {
        let is_sent = sent[map][key] == sync.new[map][key];
        if is_sent && has_key(sync.old, key) && !is_certificate(key) {
            let problem = format!(
                "gets a new random value at this sync of {}, whose data may need the old value",
                sync.release_description
            );
            let remedy =
                "Set it in the chart's values, or give the chart the name of an existing Secret";
            let path = Path::of(map).key(key);
            return Some(Finding::at(&REGENERATED_SECRET, path, problem, remedy));
        }
    }
    None
}

/// Whether the object is a claim or creates claims. A retained volume needs its old password as much as any other.
pub fn declares_storage(object: DeclaredObject<'_>) -> bool {
    object.kind == Kind::CLAIM || !claim_templates(object).is_empty()
}

/// Returns a copy of the Secret with a placeholder for every value. The old and the new manifest have the same marker
/// for a random value, so only a different text reveals which ignored values the tool copies from the live Secret.
fn with_placeholder_values(secret: &Value) -> Value {
    let mut secret = secret.clone();
    for map in VALUE_MAPS {
        if let Some(Value::Object(entries)) = secret.get_mut(map) {
            for value in entries.values_mut() {
                *value = "live".into();
            }
        }
    }
    secret
}

fn has_key(secret: &Value, key: &str) -> bool {
    VALUE_MAPS.iter().any(|map| secret[map].get(key).is_some())
}

/// Whether the key names a certificate or its private key. Stored data does not depend on those, so new ones do no
/// harm.
fn is_certificate(key: &str) -> bool {
    let extension = key.rsplit('.').next();
    matches!(extension, Some("crt" | "key" | "pem"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Syncs a Secret whose one value is random, from a chart that calls `lookup`.
    fn regenerated_path(key: &str, reconciler: Reconciler) -> Option<String> {
        let secret = json!({"metadata": {"name": "db"}, "data": {key: "random"}});
        let finding = find(&SecretSync {
            old: &secret,
            new: &secret,
            random_entries: vec![SecretEntry { map: "data", key }],
            chart_uses_lookup: true,
            reconciler,
            sync_policy: &SyncPolicy::default(),
            release_description: "db".into(),
        })?;
        Some(finding.path.to_string())
    }

    #[test]
    fn lookup_keeps_a_password_under_flux_and_not_under_argo_cd() {
        assert_eq!(regenerated_path("password", Reconciler::HelmRelease), None);
        assert_eq!(
            regenerated_path("password", Reconciler::Application).as_deref(),
            Some("data.password")
        );
    }

    #[test]
    fn a_new_certificate_is_no_fault() {
        assert_eq!(regenerated_path("tls.crt", Reconciler::Application), None);
    }
}
