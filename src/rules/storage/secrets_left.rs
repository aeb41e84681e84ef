//! The annotation with which `restore` makes the copies of Secrets outlast it, where it has not put their values back.
//! It is a stored format: every later version of the guard must read it.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::object::Json;

/// Its value is a list of [`SecretsLeft`], the earliest first.
pub const SECRETS_LEFT_KEY: &str = "gitops-guard.io/secrets-left";

/// What is needed to find the copies that went with one deleted claim, after its volume has left the trash.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SecretsLeft {
    pub namespace: String,
    pub claim_uid: String,
    pub released: Timestamp,
    /// `None` if the user of `restore` was not allowed to find out where the copies are.
    pub secrets_in: Option<String>,
    /// `None` if all of the Secrets are left.
    pub only: Option<SecretNames>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SecretNames {
    /// These have not been restored. Another run of `restore` tries again.
    pub pending: BTreeSet<String>,
    /// These have been restored, but the trash has other values of them too. Those are kept for a person to look at.
    pub spare: BTreeSet<String>,
}

impl SecretsLeft {
    pub fn all_of(volume: Json<'_>) -> Vec<Self> {
        let annotation = volume.at("metadata.annotations").get(SECRETS_LEFT_KEY);
        let Some(text) = annotation.as_str() else {
            return Vec::new();
        };
        serde_json::from_str(&text).unwrap_or_default()
    }
}
