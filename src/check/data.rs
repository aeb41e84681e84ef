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
    let templates = set.value["spec"]["volumeClaimTemplates"]
        .as_array()
        .filter(|_| set.identity.kind() == Kind::STATEFUL_SET);
    templates.into_iter().flatten().map(move |template| {
        let name = format!(
            "{}-{}-{ordinal}",
            gitops::read::<String>(&template["metadata"]["name"]),
            set.identity.name
        );
        let mut claim = template.clone();
        json_patch::merge(
            &mut claim,
            &json!({"metadata": {"name": name, "namespace": set.identity.namespace}}),
        );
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
        !lost.is_empty()
            && after.value["spec"]["persistentVolumeClaimRetentionPolicy"]["whenScaled"] == "Delete"
    })
}

/// `after` takes the place of `before`, and does not get its volumes.
pub fn starts_empty(before: &Object, after: &Object) -> Option<Finding<'static>> {
    let volume = |it: &Object| gitops::read::<String>(&it.value["spec"]["volumeName"]);
    let has_its_volume = !volume(before).is_empty() && volume(before) == volume(after);
    let (problem, remedy) = if before.identity.kind() == Kind::CLAIM && has_its_volume {
        let command = command(
            "restore",
            [before, after],
            [&before.identity.name, &after.identity.name],
        );
        (
            "stays pending, since its volume is the old claim's",
            format!("Once the old claim is gone, run `{command}`"),
        )
    } else {
        let [from, to] = [before, after].map(|set| {
            claims_of(set, 0).next()?["metadata"]["name"]
                .as_str()
                .map(String::from)
        });
        let command = command("move", [before, after], [&from?, &to?]);
        let remedy = format!("To keep the data, run `{command}` for each claim");
        (
            "starts with empty volumes while the old claims stay behind",
            remedy,
        )
    };
    Some(Finding::at(
        &STARTS_EMPTY,
        Path::default(),
        format!("gives way to {}, which {problem}", after.shown()),
        remedy,
    ))
}

/// The command that hands the volume of one claim to another, in the namespaces of these objects.
fn command(verb: &str, objects: [&Object; 2], claims: [&str; 2]) -> String {
    if objects.iter().any(|it| it.is_fed_by_secret()) {
        return format!("gitops-guard {verb}");
    }
    let ([earlier, later], [from, to]) = (
        objects.map(|it| &it.identity.namespace),
        claims.map(shell_word),
    );
    let namespace = if earlier.is_empty() {
        String::new()
    } else {
        format!(" -n {}", shell_word(earlier))
    };
    let to = if earlier == later {
        to
    } else {
        format!("{}/{to}", shell_word(later))
    };
    format!("gitops-guard {verb} {from}{namespace} --to {to}")
}

/// A value that the chart makes anew in this sync, and that something may have stored.
pub fn regenerated(before: Synced, after: Synced) -> Option<Finding<'static>> {
    let (root, secret) = (after.root, after.object);
    let has_lookup =
        root.declaration.reconciler() != Reconciler::Application && root.rendered()?.looks_up;
    if secret.identity.kind() != Kind::SECRET
        || has_lookup
        || root.plan.sync.update(&secret.value) == Update::Never
    {
        return None;
    }
    let (mut live, mut sent) = (before.object.value.clone(), secret.value.clone());
    let maps = ["data", "stringData"];
    maps.iter()
        .filter_map(|map| live.get(*map).map(|_| *map))
        .collect::<Vec<_>>()
        .into_iter()
        .for_each(|map| {
            live[map]
                .as_object_mut()
                .into_iter()
                .flatten()
                .for_each(|(_, value)| *value = "live".into());
        });
    root.plan
        .sync
        .respect_ignored(Kind::SECRET, &live, &mut sent);
    // A certificate is not stored with the data.
    let is_certificate = |key: &str| {
        key.rsplit('.')
            .next()
            .is_some_and(|ending| ["crt", "key", "pem"].contains(&ending))
    };
    let is_lost = |key: &String, value: &Value| {
        value == RANDOM
            && !is_certificate(key)
            && !secret.reveals_secret(key)
            && maps.iter().any(|map| live[map].get(key).is_some())
    };
    let path = maps.iter().find_map(|map| {
        let (key, _) = sent[map]
            .as_object()?
            .iter()
            .find(|(key, value)| is_lost(key, value))?;
        Some(Path::of(map).key(key))
    })?;
    let problem = format!("is made anew by this sync of {root}, whose data may need the old value");
    let remedy = "Give the chart the value, or the name of a Secret that exists";
    Some(Finding::at(&REGENERATED_SECRET, path, problem, remedy))
}
