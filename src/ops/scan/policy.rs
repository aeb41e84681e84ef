//! Chooses the policy that `scan` judges by: that of `--config`, or the installed one, or else the defaults.

use crate::cluster::{Cluster, Installation, Webhook};
use crate::policy::Policy;

pub struct ScanPolicy {
    pub policy: Policy,
    /// The namespaces whose deletes the API server does not send to the guard.
    pub skipped_namespaces: Vec<String>,
    /// Tells the user which policy this is.
    pub explanation: String,
}

impl ScanPolicy {
    pub async fn find(cluster: &Cluster, given: Option<&Policy>) -> Self {
        if let Some(policy) = given {
            return Self {
                policy: policy.clone(),
                skipped_namespaces: Vec::new(),
                explanation: "Deletes are judged by --config, whatever the cluster enforces."
                    .to_owned(),
            };
        }
        match cluster.installation().await {
            Ok(Some(installation)) => Self::installed(installation),
            Ok(None) => Self::defaults("no guard is installed"),
            Err(error) => Self::defaults(&format!("{error:#}")),
        }
    }

    fn installed(installation: Installation) -> Self {
        let source = installation.source;
        let policy = match installation.policy {
            Ok(policy) => policy,
            Err(error) => return Self::defaults(&format!("{source} is invalid: {error}")),
        };
        let skipped_namespaces = installation
            .webhooks
            .iter()
            .filter(|webhook| webhook.gets_deletes())
            .flat_map(Webhook::skipped_namespaces)
            .cloned()
            .collect();
        Self {
            policy,
            skipped_namespaces,
            explanation: format!(
                "Deletes are judged by {source}. `gitops-guard doctor` shows whether it is in force."
            ),
        }
    }

    fn defaults(reason: &str) -> Self {
        Self {
            policy: Policy::default(),
            skipped_namespaces: Vec::new(),
            explanation: format!("Deletes are judged by the default settings: {reason}."),
        }
    }
}
