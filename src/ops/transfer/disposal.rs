//! What becomes of a displaced volume.
//!
//! It is retained before its claim goes, so the guard never sees it enter the trash, and the command writes its record.

use anyhow::Result;
use serde_json::{Value, json};

use super::journal::Displaced;
use super::storage::{RETAIN, claim_uid_of, policy_of};
use crate::cluster::Cluster;
use crate::model::Phase;
use crate::object::Json;
use crate::ops::procedure::objects::{name_of, view};
use crate::policy::Policy;
use crate::rules::data::trash::keeping;
use crate::rules::data::trash::record::is_kept;

/// For a trash whose settings the user may not read: the longest time that the defaults give.
const ASSUMED: &str = "trash: {enabled: true, atLeast: 7d}";

/// The policy of the cluster's trash, if there is one.
pub struct Disposal(Option<Policy>);

impl Disposal {
    /// Where it cannot tell, there is no trash, and the volume stays.
    pub async fn of(cluster: &Cluster) -> Self {
        let registrations = cluster
            .registrations(Phase::Validate)
            .await
            .unwrap_or_default();
        let mut webhooks = registrations
            .iter()
            .flat_map(|registration| &registration.webhooks);
        if !webhooks
            .any(|webhook| webhook.is_ours() && webhook.gets_releases() && webhook.fails_closed())
        {
            return Self(None);
        }
        Self(match cluster.installation().await {
            Ok(found) => found.and_then(|installation| installation.policy.ok()),
            Err(_) => Policy::from_yaml(ASSUMED).ok(),
        })
    }

    /// Whether the trash takes a volume with this reclaim policy.
    pub fn takes(&self, volume: &Value, policy: &str) -> bool {
        self.0.as_ref().is_some_and(|trash| {
            view(&with_policy(volume, policy), |it| {
                keeping::is_wanted(trash, it)
            })
        })
    }

    /// Whether the volume is still as the transfer left it, and has yet to get its record.
    pub fn is_due(&self, volume: &Value, displaced: &Displaced) -> bool {
        let is_untouched =
            policy_of(volume) == RETAIN && claim_uid_of(volume) == displaced.claim_uid;
        is_untouched && !view(volume, is_kept) && self.takes(volume, &displaced.policy)
    }

    pub async fn put_in_trash(
        &self,
        cluster: &Cluster,
        volume: &Value,
        displaced: &Displaced,
    ) -> Result<()> {
        let (Some(trash), Some(dated)) = (&self.0, cluster.dated_volume(name_of(volume)).await?)
        else {
            return Ok(());
        };
        let keep = |it: Json<'_>| Some(keeping::entry(trash, it, dated.read_at)?.keeping(it));
        if let Some(patch) = view(&with_policy(volume, &displaced.policy), keep) {
            cluster.patch_volume(name_of(volume), &patch).await?;
        }
        Ok(())
    }
}

fn with_policy(volume: &Value, policy: &str) -> Value {
    let mut volume = volume.clone();
    json_patch::merge(
        &mut volume,
        &json!({"spec": {"persistentVolumeReclaimPolicy": policy}}),
    );
    volume
}
