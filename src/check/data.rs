//! Changes that cut an application off from its data, with no delete that the webhook would see.

use serde_json::{Value, json};

use super::pair::Synced;
use crate::gitops::{self, Reconciler, Update};
use crate::model::Finding;
use crate::object::text::shell_word;
use crate::object::{Kind, Path};
use crate::render::{Object, RANDOM};
use crate::rules::manifests::{REGENERATED_SECRET, STARTS_EMPTY};

/// The claims that a `StatefulSet` has for the pod with this ordinal.
pub fn claims_of(set: &Object, ordinal: u64) -> impl Iterator<Item = Value> {
    let templates =
        set.value["spec"]["volumeClaimTemplates"].as_array().filter(|_| set.identity.kind() == Kind::STATEFUL_SET);
    templates.into_iter().flatten().map(move |template| {
        let name = format!("{}-{}-{ordinal}", gitops::read::<String>(&template["metadata"]["name"]), set.identity.name);
        let mut claim = template.clone();
        json_patch::merge(&mut claim, &json!({"metadata": {"name": name, "namespace": set.identity.namespace}}));
        claim
    })
}

/// The ordinals whose claims the `StatefulSet` controller deletes after this update.
pub fn scaled_away(before: &Object, after: &Object) -> Option<std::ops::Range<u64>> {
    let ordinals = |set: &Object| {
        let spec = &set.value["spec"];
        let start = spec["ordinals"]["start"].as_u64().unwrap_or(0);
        // With no count in Git, something else scales it.
        Some(start..start.saturating_add(spec["replicas"].as_u64()?))
    };
    let (earlier, later) = (ordinals(before)?, ordinals(after)?);
    let lost = if later.start > earlier.start {
        earlier.start..later.start.min(earlier.end)
    } else {
        later.end.max(earlier.start)..earlier.end
    };
    Some(lost).filter(|lost| {
        !lost.is_empty() && after.value["spec"]["persistentVolumeClaimRetentionPolicy"]["whenScaled"] == "Delete"
    })
}

pub fn starts_empty(before: &Object, after: &Object) -> Option<Finding<'static>> {
    let [from, to] =
        [before, after].map(|set| Some(shell_word(claims_of(set, 0).next()?["metadata"]["name"].as_str()?)));
    let (from, to) = (from?, to?);
    let (earlier, later) = (&before.identity.namespace, &after.identity.namespace);
    let namespace = if earlier.is_empty() { String::new() } else { format!(" -n {}", shell_word(earlier)) };
    let to = if earlier == later { to } else { format!("{}/{to}", shell_word(later)) };
    let may_show = !before.is_fed_by_secret() && !after.is_fed_by_secret();
    let command = if may_show { format!(" {from}{namespace} --to {to}") } else { String::new() };
    let problem =
        format!("gives way to {}, which starts with empty volumes while the old claims stay behind", after.shown());
    let remedy = format!("To keep the data, run `gitops-guard move{command}` for each claim");
    Some(Finding::at(&STARTS_EMPTY, Path::default(), problem, remedy))
}

/// A value that the chart makes anew in this sync, and that something may have stored.
pub fn regenerated(before: Synced, after: Synced) -> Option<Finding<'static>> {
    let (root, secret) = (after.root, after.object);
    let has_lookup = root.declaration.reconciler() != Reconciler::Application && root.rendered()?.looks_up;
    if secret.identity.kind() != Kind::SECRET || has_lookup || root.plan.sync.update(&secret.value) == Update::Never {
        return None;
    }
    let (mut live, mut sent) = (before.object.value.clone(), secret.value.clone());
    let maps = ["data", "stringData"];
    maps.iter().filter_map(|map| live.get(*map).map(|_| *map)).collect::<Vec<_>>().into_iter().for_each(|map| {
        live[map].as_object_mut().into_iter().flatten().for_each(|(_, value)| *value = "live".into());
    });
    root.plan.sync.respect_ignored(Kind::SECRET, &live, &mut sent);
    // A certificate is not stored with the data.
    let is_certificate =
        |key: &str| key.rsplit('.').next().is_some_and(|ending| ["crt", "key", "pem"].contains(&ending));
    let is_lost = |key: &String, value: &Value| {
        value == RANDOM
            && !is_certificate(key)
            && !secret.reveals_secret(key)
            && maps.iter().any(|map| live[map].get(key).is_some())
    };
    let path = maps.iter().find_map(|map| {
        let (key, _) = sent[map].as_object()?.iter().find(|(key, value)| is_lost(key, value))?;
        Some(Path::of(map).key(key))
    })?;
    let problem = format!("is made anew by this sync of {root}, whose data may need the old value");
    let remedy = "Give the chart the value, or the name of a Secret that exists";
    Some(Finding::at(&REGENERATED_SECRET, path, problem, remedy))
}
