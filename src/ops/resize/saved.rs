//! The copy of a `StatefulSet` that outlives it. It is kept in the cluster, so that any machine can finish the job.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::fields::{deletes_its_claims, is_ours};
use super::size::Sizes;
use crate::ops::procedure::objects::{name_of, owners, uid_of};
use crate::ops::procedure::ownership::{lasting, managers, merged};

const KEY: &str = "resize.json";

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Saved {
    pub stateful_set: Value,
    /// The reference with which each claim named the `StatefulSet` as its owner.
    pub claim_owners: BTreeMap<String, Value>,
}

impl Saved {
    pub fn config_map_name(set: &str) -> String {
        format!("gitops-guard-resize-{set}")
    }

    pub fn from_config_map(config_map: &Value) -> Result<Self> {
        let saved: Self =
            serde_json::from_str(config_map["data"][KEY].as_str().unwrap_or_default())?;
        anyhow::ensure!(
            saved.stateful_set["metadata"].is_object(),
            "it holds no StatefulSet"
        );
        Ok(saved)
    }

    pub fn data(&self) -> Result<Value> {
        Ok(json!({KEY: serde_json::to_string(self)?}))
    }

    /// `live` as it would be without the steps that were taken since `earlier` was saved.
    pub fn of<'a>(
        live: &Value,
        claims: impl Iterator<Item = &'a Value>,
        earlier: Option<&Self>,
    ) -> Self {
        let mut set = json!({"metadata": live["metadata"], "spec": live["spec"]});
        let mut entries = lasting(live);
        if let Some(earlier) = earlier.filter(|_| entries.iter().any(is_ours)) {
            if deletes_its_claims(&earlier.stateful_set) {
                set["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] =
                    json!("Delete");
            }
            entries = merged(managers(&earlier.stateful_set), &entries, is_ours);
        }
        let stamps =
            json!({"resourceVersion": null, "generation": null, "creationTimestamp": null});
        json_patch::merge(&mut set["metadata"], &stamps);
        set["metadata"]["managedFields"] = entries.into();

        let reference = |claim: &Value| {
            let reference = owners(claim)
                .iter()
                .find(|owner| owner["uid"] == *uid_of(live))?;
            Some((name_of(claim).to_owned(), reference.clone()))
        };
        let mut claim_owners = earlier
            .map(|earlier| earlier.claim_owners.clone())
            .unwrap_or_default();
        claim_owners.extend(claims.filter_map(reference));
        Self {
            stateful_set: set,
            claim_owners,
        }
    }

    pub fn is_copy_of(&self, live: &Value) -> bool {
        uid_of(&self.stateful_set) == uid_of(live)
    }

    /// The body that creates it again.
    pub fn manifest(&self, sizes: &Sizes) -> Value {
        let mut set = self.stateful_set.clone();
        let blank = json!({"uid": null, "managedFields": null});
        json_patch::merge(
            &mut set,
            &json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": blank}),
        );
        let templates = set
            .pointer_mut("/spec/volumeClaimTemplates")
            .and_then(Value::as_array_mut);
        for template in templates.into_iter().flatten() {
            if let Some(size) = sizes.get(name_of(template)) {
                json_patch::merge(
                    template,
                    &json!({"spec": {"resources": {"requests": {"storage": size}}}}),
                );
            }
        }
        set
    }
}
