//! Chooses the policy that `scan` applies: that of `--config`, or the installed one, or else the defaults.

use crate::cluster::{Cluster, Installation};
use crate::policy::Policy;

pub struct ScanPolicy {
    pub policy: Policy,
    pub source: PolicySource,
    /// Tells the user which policy the verdicts on deletes are based on.
    pub explanation: String,
}

pub enum PolicySource {
    /// The user asks what a guard with the policy of `--config` would do.
    Flag,
    Installed(Box<Installation>),
    /// No guard is installed. The defaults find the data, but protect none of it.
    NoGuard,
    /// The installed policy cannot be read, or is invalid. The defaults find the data, but say nothing of its
    /// protection.
    Unreadable,
}

impl ScanPolicy {
    pub async fn find(cluster: &Cluster, given: Option<&Policy>) -> Self {
        if let Some(policy) = given {
            return Self {
                policy: policy.clone(),
                source: PolicySource::Flag,
                explanation: "These answers follow the configuration in --config, whatever the cluster enforces."
                    .to_owned(),
            };
        }
        match cluster.installation().await {
            Ok(Some(installation)) => Self::installed(installation),
            Ok(None) => Self {
                policy: Policy::default(),
                source: PolicySource::NoGuard,
                explanation: "No guard is installed, so nothing refuses these deletes.".to_owned(),
            },
            Err(error) => Self::unreadable(&format!("{error:#}")),
        }
    }

    fn installed(installation: Installation) -> Self {
        let source = &installation.source;
        match &installation.policy {
            Ok(policy) => Self {
                policy: policy.clone(),
                explanation: format!(
                    "These answers follow the guard's configuration in {source}. `gitops-guard doctor` shows whether \
                     it is in force."
                ),
                source: PolicySource::Installed(Box::new(installation)),
            },
            Err(error) => Self::unreadable(&format!("{source} is invalid: {error}")),
        }
    }

    fn unreadable(reason: &str) -> Self {
        Self {
            policy: Policy::default(),
            source: PolicySource::Unreadable,
            explanation: format!("Whether these deletes are refused is not known: {reason}."),
        }
    }
}
