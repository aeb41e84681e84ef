//! Finds the copies of Secrets that belong to a volume, with the user's own rights. `trash` shows their names, and
//! `restore` puts them back.

use std::collections::HashMap;

use anyhow::{Context, Result};

use crate::cluster::{ApiError, Cluster};
use crate::rules::storage::Binding;
use crate::rules::trash::secrets::{SecretCopy, copies_of};

/// What the trash has for one binding of a volume.
pub enum KeptSecrets {
    /// The guard does not copy Secrets, or there is no guard.
    SwitchedOff,
    /// The user may not list the copies.
    Forbidden { secrets_in: String },
    Found {
        secrets_in: String,
        /// One for each Secret. There may be none.
        copies: Vec<SecretCopy>,
    },
}

/// Lists the copies once, however many volumes it is asked about.
pub struct CopyFinder<'a> {
    cluster: &'a Cluster,
    /// The namespace whose Secrets are of interest, or `None` for all.
    namespace: Option<&'a str>,
    /// Where to look for a volume whose record does not say, such as one whose reclaim policy was always `Retain`.
    installed_secrets_in: Option<String>,
    /// By the namespace that holds them. The value is `None` if the user may not list them.
    listed: HashMap<String, Option<Vec<SecretCopy>>>,
}

impl<'a> CopyFinder<'a> {
    pub async fn new(cluster: &'a Cluster, namespace: Option<&'a str>) -> Result<Self> {
        let installed_secrets_in = unless_forbidden(cluster.secrets_in().await)?.flatten();
        Ok(Self {
            cluster,
            namespace,
            installed_secrets_in,
            listed: HashMap::new(),
        })
    }

    pub async fn find(&mut self, binding: &Binding) -> Result<KeptSecrets> {
        let recorded = binding.secrets_in.as_deref();
        let Some(secrets_in) = recorded.or(self.installed_secrets_in.as_deref()) else {
            return Ok(KeptSecrets::SwitchedOff);
        };
        let secrets_in = secrets_in.to_owned();
        if !self.listed.contains_key(&secrets_in) {
            let listed = self
                .cluster
                .secret_copies(&secrets_in, self.namespace)
                .await;
            let listed = unless_forbidden(listed)
                .with_context(|| format!("cannot look for copies of Secrets in {secrets_in}"))?;
            self.listed.insert(secrets_in.clone(), listed);
        }
        let Some(Some(all)) = self.listed.get(&secrets_in) else {
            return Ok(KeptSecrets::Forbidden { secrets_in });
        };
        let copies = copies_of(binding, all).into_iter().cloned().collect();
        Ok(KeptSecrets::Found { secrets_in, copies })
    }
}

/// Turns a 403 into `None`.
pub fn unless_forbidden<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if ApiError::of(&error).is_some_and(ApiError::is_forbidden) => Ok(None),
        Err(error) => Err(error),
    }
}
