//! Sends a dry run the way the object's tool would send the write.

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::refusal::{Cause, Reason, causes};
use crate::check::pair::Synced;
use crate::cluster::{Address, Cluster, Sending, Verb};
use crate::gitops::{Method, Reconciler, Update};
use crate::model::LAST_APPLIED;
use crate::object::Kind;

const ARGO_CD: &str = "argocd-controller";
const KUBECTL: &str = "kubectl-client-side-apply";
/// These take a field from another manager. Helm and kubectl do not, unless they are told to.
const FORCING: [&str; 4] = [
    "kustomize-controller",
    "helm-controller",
    "flux-operator",
    ARGO_CD,
];

#[derive(Clone, Copy)]
pub struct Tool<'a> {
    pub field_manager: &'static str,
    method: Method,
    update: Update,
    /// Whether nothing tells how it applies, so that only what every way refuses counts.
    is_guess: bool,
    user: Option<&'a str>,
}

/// An object that the API server has, and the manifest that it was last given.
#[derive(Clone, Copy)]
pub struct Existing<'a> {
    pub stored: &'a Value,
    pub manifest: &'a Value,
}

pub type Verdict = Result<Value, Vec<Cause>>;

impl<'a> Tool<'a> {
    /// Where Git names no tool, the managers of the `live` object may.
    pub fn of(it: Synced, live: Option<&Value>, user: Option<&'a str>) -> Self {
        let (sync, manifest) = (&it.root.plan.sync, &it.object.value);
        let named = match sync.reconciler {
            Reconciler::Kustomization => Some(FORCING[0]),
            Reconciler::HelmRelease => Some(FORCING[1]),
            Reconciler::ResourceSet => Some(FORCING[2]),
            Reconciler::Application | Reconciler::ApplicationSet => Some(ARGO_CD),
            Reconciler::Unknown => None,
        };
        let seen = || {
            let entries = live?["metadata"]["managedFields"].as_array()?;
            FORCING
                .into_iter()
                .chain(["helm", KUBECTL, "kubectl"])
                .find_map(|name| {
                    let own = || {
                        entries.iter().filter(|entry| {
                            entry["manager"] == name && entry["subresource"].is_null()
                        })
                    };
                    let applies = own().any(|entry| entry["operation"] == "Apply");
                    own().next().map(|_| {
                        (
                            name,
                            if applies {
                                Method::ServerSide
                            } else {
                                Method::ClientSide
                            },
                        )
                    })
                })
        };
        let known = named
            .map(|name| (name, sync.method(manifest)))
            .or_else(seen);
        let (field_manager, method) = known.unwrap_or((FORCING[0], sync.method(manifest)));
        Self {
            field_manager,
            method,
            update: sync.update(manifest),
            is_guess: known.is_none(),
            user,
        }
    }

    pub async fn rehearse(
        self,
        cluster: &Cluster,
        address: Address<'_>,
        body: &Value,
        existing: Option<Existing<'_>>,
    ) -> Result<Verdict> {
        let existing = existing.filter(|_| !self.creates());
        let mut verdict = self.send(cluster, address, body, existing).await?;
        let Err(causes) = &mut verdict else {
            return Ok(verdict);
        };
        let is_invalid =
            |cause: &Cause| !matches!(cause.reason, Reason::MissingRight | Reason::Denied);
        let second = match existing {
            _ if !causes.iter().all(is_invalid) => return Ok(verdict),
            Some(_) if self.update == Update::Forced => {
                Self {
                    update: Update::Anew,
                    ..self
                }
                .send(cluster, address, body, None)
                .await?
            }
            _ if self.is_guess && self.method == Method::ServerSide => {
                Self {
                    method: Method::ClientSide,
                    ..self
                }
                .send(cluster, address, body, existing)
                .await?
            }
            _ => return Ok(verdict),
        };
        // A patch drops a field that the schema lacks, but kubectl refuses it as an apply does.
        if second.is_ok() || self.update == Update::Forced {
            causes.retain(|cause| cause.reason == Reason::Undeclared);
        }
        Ok(if causes.is_empty() { second } else { verdict })
    }

    fn creates(self) -> bool {
        matches!(self.update, Update::Anew | Update::Beside)
    }

    async fn send(
        self,
        cluster: &Cluster,
        address: Address<'_>,
        manifest: &Value,
        existing: Option<Existing<'_>>,
    ) -> Result<Verdict> {
        let mut body = manifest.clone();
        if self.method == Method::ClientSide && [ARGO_CD, KUBECTL].contains(&self.field_manager) {
            json_patch::merge(
                &mut body,
                &json!({"metadata": {"annotations": {LAST_APPLIED: manifest.to_string()}}}),
            );
        }
        let verb = match (self.method, existing) {
            _ if self.creates() => Verb::Create,
            (Method::ServerSide, _) => Verb::Apply {
                force: FORCING.contains(&self.field_manager),
            },
            (_, None) => Verb::Create,
            (Method::ClientSide, Some(existing)) => {
                body = three_way_patch(address.resource.kind(), existing, body);
                Verb::MergePatch
            }
            (Method::Replace, Some(Existing { stored, .. })) => {
                let lock =
                    json!({"metadata": {"resourceVersion": stored["metadata"]["resourceVersion"]}});
                json_patch::merge(&mut body, &lock);
                Verb::Replace
            }
        };
        let sending = Sending {
            verb,
            field_manager: self.field_manager,
            user: self.user,
        };
        Ok(match cluster.rehearse(address, &body, sending).await? {
            // The name is checked last, so all else has passed. A stale lock is the rehearsal's own.
            Err(status) if status.code == Some(409) && !matches!(verb, Verb::Apply { .. }) => {
                Ok(body)
            }
            answer => answer.map_err(|status| causes(&status, manifest)),
        })
    }
}

/// What a client-side apply sends. kubectl merges the lists of built-in kinds by key, and this replaces one that changes.
fn three_way_patch(
    kind: Kind<'_>,
    Existing { stored, manifest }: Existing<'_>,
    mut patch: Value,
) -> Value {
    fn merge(earlier: &Value, stored: &Value, patch: &mut Map<String, Value>) {
        let removed = earlier
            .as_object()
            .into_iter()
            .flat_map(Map::keys)
            .filter(|key| !patch.contains_key(*key));
        let removed: Vec<_> = removed.map(|key| (key.clone(), Value::Null)).collect();
        patch.retain(|key, value| {
            !(value.is_array() && *value == earlier[key] && stored[key].is_array())
        });
        for (key, value) in patch.iter_mut() {
            value
                .as_object_mut()
                .into_iter()
                .for_each(|members| merge(&earlier[key], &stored[key], members));
        }
        patch.extend(removed);
    }
    // Its patch strategy is `retainKeys`: what the manifest does not name is cleared.
    let strategy = &patch["spec"]["strategy"];
    let clears =
        kind == Kind::DEPLOYMENT && strategy.is_object() && strategy["rollingUpdate"].is_null();
    patch
        .as_object_mut()
        .into_iter()
        .for_each(|members| merge(manifest, stored, members));
    if clears {
        patch["spec"]["strategy"]["rollingUpdate"] = Value::Null;
    }
    patch
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_side_apply_removes_only_what_git_had() {
        let manifest = json!({"spec": {"gone": 1, "same": [1], "other": [1]}});
        let stored = json!({"spec": {"gone": 1, "same": [1, 2], "other": [1], "default": 1}});
        let later = json!({"spec": {"same": [1], "other": [2], "strategy": {"type": "Recreate"}}});
        assert_eq!(
            three_way_patch(
                Kind::DEPLOYMENT,
                Existing {
                    stored: &stored,
                    manifest: &manifest
                },
                later
            ),
            json!({"spec": {"gone": null, "other": [2], "strategy": {"type": "Recreate", "rollingUpdate": null}}})
        );
    }
}
