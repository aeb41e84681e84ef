//! The four ways in which a GitOps tool sends a manifest.

use serde_json::{Map, Value, json};

use crate::support::{ARGO, Actor, Answer, Cluster, FLUX, Verb, Write};

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Method {
    ServerSide,
    ClientSide,
    /// Helm 3's, which records no manifest in the object.
    Patch,
    Replace,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    Through,
    Past,
    DryRunPast,
}

impl Method {
    pub const ALL: [Self; 4] = [
        Self::ServerSide,
        Self::ClientSide,
        Self::Patch,
        Self::Replace,
    ];

    /// `earlier` is the manifest that it sent last, or null.
    pub fn send(
        self,
        cluster: &Cluster,
        route: Route,
        earlier: &Value,
        manifest: &Value,
    ) -> Answer {
        let actor = match self {
            Self::ServerSide => FLUX,
            Self::ClientSide => ARGO,
            Self::Patch | Self::Replace => Actor::named("flux-helm"),
        };
        let actor = if route == Route::Through {
            actor
        } else {
            unguarded(actor)
        };
        let dry_run = route == Route::DryRunPast;
        let mut manifest = manifest.clone();
        match self {
            Self::ServerSide => {
                return cluster.write(
                    Write {
                        dry_run,
                        ..Verb::Apply.by(actor)
                    },
                    &manifest,
                );
            }
            Self::Replace => {
                return cluster.write(
                    Write {
                        dry_run,
                        ..Verb::Put.by(actor)
                    },
                    &manifest,
                );
            }
            Self::ClientSide => {
                manifest["metadata"]["annotations"][LAST_APPLIED] = json!(manifest.to_string());
            }
            Self::Patch => {}
        }
        patch(cluster, actor, dry_run, earlier, &manifest)
    }
}

pub fn unguarded(actor: Actor<'static>) -> Actor<'static> {
    Actor {
        group: "unguarded",
        ..actor
    }
}

/// Sets all that `manifest` has, and removes what only `earlier` has. The scenarios run kubectl itself.
pub fn patch(
    cluster: &Cluster,
    actor: Actor,
    dry_run: bool,
    earlier: &Value,
    manifest: &Value,
) -> Answer {
    let is_custom = manifest["apiVersion"].as_str().unwrap().contains(".test/");
    let kind = if is_custom {
        "application/merge-patch+json"
    } else {
        "application/strategic-merge-patch+json"
    };
    let option = if dry_run { "&dryRun=All" } else { "" };
    let path = format!(
        "{}?fieldManager={}{option}",
        cluster.path(manifest),
        actor.manager
    );
    cluster.call(
        actor,
        "PATCH",
        &path,
        kind,
        &with_removals(earlier, manifest, !is_custom),
    )
}

fn with_removals(earlier: &Value, manifest: &Value, merges_lists: bool) -> Value {
    match (earlier, manifest) {
        (Value::Object(old), Value::Object(new)) => {
            let removed = old
                .keys()
                .filter(|key| !new.contains_key(*key))
                .map(|key| (key.clone(), Value::Null));
            let set = new.iter().map(|(key, value)| {
                (
                    key.clone(),
                    with_removals(&earlier[key], value, merges_lists),
                )
            });
            Map::from_iter(removed.chain(set)).into()
        }
        (Value::Array(old), Value::Array(new))
            if merges_lists && old.iter().all(|item| key_of(item).is_some()) =>
        {
            let find = |list: &[Value], item: &Value| {
                list.iter().find(|it| key_of(it) == key_of(item)).cloned()
            };
            let set = new
                .iter()
                .map(|item| with_removals(&find(old, item).unwrap_or_default(), item, true));
            let removed = old
                .iter()
                .filter(|item| find(new, item).is_none())
                .filter_map(key_of);
            set.chain(removed.map(|(key, value)| json!({"$patch": "delete", key: value})))
                .collect()
        }
        _ => manifest.clone(),
    }
}

/// What identifies an item of a list that merges.
pub fn key_of(item: &Value) -> Option<(&'static str, &Value)> {
    ["port", "name"]
        .into_iter()
        .find_map(|key| Some((key, item.get(key)?)))
}

/// Adds `part` to `whole`, lists item by item.
pub fn add(whole: &mut Value, part: &Value) {
    match (whole, part) {
        (_, Value::Null) => {}
        (whole @ Value::Object(_), Value::Object(members)) => {
            members
                .iter()
                .for_each(|(key, member)| add(&mut whole[key], member));
        }
        (Value::Array(items), Value::Array(more)) => {
            for item in more {
                match items.iter_mut().find(|it| key_of(it) == key_of(item)) {
                    Some(same) => add(same, item),
                    None => items.push(item.clone()),
                }
            }
        }
        (whole, _) => *whole = part.clone(),
    }
}
