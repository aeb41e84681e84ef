//! The copy of a `StatefulSet` that outlives it during a resize. It is kept in a `ConfigMap`, so that any machine can
//! finish the job.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::size::Sizes;
use super::stateful_set::{StatefulSet, is_from_resize};
use crate::cluster::objects::Object;
use crate::ops::procedure::field_managers;
use crate::ops::storage::Claim;
use crate::ops::workload::forget_removal;

const CONFIG_MAP_KEY: &str = "resize.json";

pub struct SavedSet {
    pub set: StatefulSet,
    /// By the name of each claim, the reference with which it named the `StatefulSet` as its owner.
    pub claim_owners: BTreeMap<String, OwnerReference>,
}

/// What the `ConfigMap` holds. Later releases must be able to read it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredFormat {
    stateful_set: Value,
    claim_owners: BTreeMap<String, OwnerReference>,
}

impl SavedSet {
    /// A copy of `live`, less what an interrupted run has changed in it. `earlier` is the copy that such a run saved.
    pub fn new<'a>(
        live: &StatefulSet,
        claims: impl Iterator<Item = &'a Claim>,
        earlier: Option<&Self>,
    ) -> Result<Self> {
        let whole = live.to_value()?;
        let mut set = json!({"metadata": whole["metadata"], "spec": whole["spec"]});
        let mut managers = field_managers::without_status(live.managed_fields());
        if let Some(earlier) = earlier
            && managers.iter().any(is_from_resize)
        {
            // Version 0.1.0 set whenDeleted to Retain before it deleted the StatefulSet. The copy must not keep that.
            if earlier.set.deletes_claims_when_deleted() {
                set["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] =
                    json!("Delete");
            }
            managers =
                field_managers::merged(earlier.set.managed_fields(), &managers, is_from_resize);
        }
        let assigned_by_server =
            json!({"resourceVersion": null, "generation": null, "creationTimestamp": null});
        json_patch::merge(&mut set["metadata"], &assigned_by_server);
        set["metadata"]["managedFields"] = json!(managers);
        forget_removal(&mut set["metadata"]);

        let mut claim_owners = BTreeMap::new();
        if let Some(earlier) = earlier {
            claim_owners.clone_from(&earlier.claim_owners);
        }
        for claim in claims {
            if let Some(reference) = claim.owners().iter().find(|owner| owner.uid == live.uid()) {
                claim_owners.insert(claim.name().to_owned(), reference.clone());
            }
        }
        Ok(Self {
            set: Object::from_value(&set)?,
            claim_owners,
        })
    }

    pub fn config_map_name(set: &str) -> String {
        format!("gitops-guard-resize-{set}")
    }

    pub fn from_config_map(config_map: &Object<ConfigMap>) -> Result<Self> {
        let data = config_map.data.as_ref();
        let text = data.and_then(|data| data.get(CONFIG_MAP_KEY));
        let text = text.with_context(|| format!("it has no {CONFIG_MAP_KEY}"))?;
        let stored: StoredFormat = serde_json::from_str(text)?;
        ensure!(
            stored.stateful_set["metadata"].is_object(),
            "it holds no StatefulSet"
        );
        Ok(Self {
            set: Object::from_value(&stored.stateful_set)?,
            claim_owners: stored.claim_owners,
        })
    }

    pub fn to_config_map_data(&self) -> Result<Value> {
        let stored = StoredFormat {
            stateful_set: self.set.to_value()?,
            claim_owners: self.claim_owners.clone(),
        };
        Ok(json!({CONFIG_MAP_KEY: serde_json::to_string(&stored)?}))
    }

    /// The body that creates the `StatefulSet` again, with these sizes in its claim templates.
    pub fn manifest(&self, sizes: &Sizes) -> Result<Value> {
        let mut manifest = self.set.to_value()?;
        let as_new_object = json!({
            "apiVersion": "apps/v1",
            "kind": "StatefulSet",
            "metadata": {"uid": null, "managedFields": null},
        });
        json_patch::merge(&mut manifest, &as_new_object);

        if let Some(Value::Array(templates)) = manifest.pointer_mut("/spec/volumeClaimTemplates") {
            for template in templates {
                let name = template["metadata"]["name"].as_str().unwrap_or_default();
                if let Some(size) = sizes.get(name) {
                    let larger = json!({"spec": {"resources": {"requests": {"storage": size}}}});
                    json_patch::merge(template, &larger);
                }
            }
        }
        Ok(manifest)
    }
}
