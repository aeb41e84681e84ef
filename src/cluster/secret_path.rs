//! The unguessable path at which the API server tells the guard of deleted Secrets.
//!
//! Any pod that can reach the webhook can send it a review. If such a review could plant a copy, `restore` would later
//! put that into another tenant's namespace. So the guard sets a random path in its own webhook entry, and trusts only
//! the reviews that arrive there. The entry is also where the replicas learn the path from.

use anyhow::{Result, anyhow};
use arc_swap::ArcSwapOption;
use serde_json::json;

use super::connect::Cluster;
use super::webhooks::{Webhook, WebhookConfiguration};
use crate::object::text::{hex, sha256_hex};
use crate::pki::crypto_provider;

const PREFIX: &str = "/secrets/";
const RANDOM_BYTES: usize = 20;

#[derive(Default)]
pub struct SecretPath {
    /// Digests are compared in place of paths, so that the time which that takes tells a caller nothing.
    digest: ArcSwapOption<String>,
}

impl SecretPath {
    pub fn is(&self, path: &str) -> bool {
        self.digest.load().as_deref() == Some(&sha256_hex(path))
    }

    /// Learns the path from the configuration, after setting one if its entry for Secrets has none.
    pub(super) async fn maintain(
        &self,
        cluster: &Cluster,
        configuration: &mut WebhookConfiguration,
    ) -> Result<()> {
        let Some(entry) = configuration.entry_for_secrets() else {
            return Ok(());
        };
        if entry.client_config.service.is_some() && entry.secret_path().is_none() {
            let service = json!({"path": random_path()?});
            let change = json!({"name": entry.name, "clientConfig": {"service": service}});
            cluster
                .patch_entries(configuration, &[change], "the path for Secrets")
                .await?;
        }
        let entry = configuration.entry_for_secrets();
        if let Some(path) = entry.and_then(Webhook::secret_path) {
            self.digest.store(Some(sha256_hex(path).into()));
        }
        Ok(())
    }
}

impl Webhook {
    /// The path of this entry, if it is one that the guard could have chosen.
    pub fn secret_path(&self) -> Option<&str> {
        let path = self.client_config.service.as_ref()?.path.as_deref()?;
        let random_part = path.strip_prefix(PREFIX)?;
        (random_part.len() == 2 * RANDOM_BYTES).then_some(path)
    }
}

fn random_path() -> Result<String> {
    let mut bytes = [0; RANDOM_BYTES];
    let filled = crypto_provider().secure_random.fill(&mut bytes);
    filled.map_err(|_| anyhow!("the system gives no random numbers"))?;
    Ok(format!("{PREFIX}{}", hex(&bytes)))
}
