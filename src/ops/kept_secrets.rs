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
    /// The user may not list the copies, or may not even find out where they are.
    Forbidden { secrets_in: Option<String> },
    Found {
        secrets_in: String,
        /// For each Secret the best one comes first. There may be none.
        copies: Vec<SecretCopy>,
    },
}

/// Where to look for the copies of a volume that has no record of that, such as one whose own reclaim policy is `Retain`.
enum InstalledSetting {
    Unreadable,
    SwitchedOff,
    SecretsIn(String),
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct ListKey {
    secrets_in: String,
    of_namespace: String,
}

/// Lists the copies of each namespace once, however many volumes it is asked about.
pub struct CopyFinder<'a> {
    cluster: &'a Cluster,
    installed: InstalledSetting,
    /// A value is `None` if the user may not make that list.
    listed: HashMap<ListKey, Option<Vec<SecretCopy>>>,
}

impl<'a> CopyFinder<'a> {
    pub async fn new(cluster: &'a Cluster) -> Result<Self> {
        let installed = match unless_forbidden(cluster.secrets_in().await)? {
            None => InstalledSetting::Unreadable,
            Some(None) => InstalledSetting::SwitchedOff,
            Some(Some(namespace)) => InstalledSetting::SecretsIn(namespace),
        };
        Ok(Self {
            cluster,
            installed,
            listed: HashMap::new(),
        })
    }

    pub async fn find(&mut self, binding: &Binding) -> Result<KeptSecrets> {
        let secrets_in = match (&binding.secrets_in, &self.installed) {
            (Some(recorded), _) => recorded.to_string(),
            (None, InstalledSetting::SecretsIn(namespace)) => namespace.clone(),
            (None, InstalledSetting::SwitchedOff) => return Ok(KeptSecrets::SwitchedOff),
            (None, InstalledSetting::Unreadable) => {
                return Ok(KeptSecrets::Forbidden { secrets_in: None });
            }
        };
        let Some(all) = self.list(&secrets_in, &binding.namespace).await? else {
            let secrets_in = Some(secrets_in);
            return Ok(KeptSecrets::Forbidden { secrets_in });
        };
        let copies = copies_of(binding, all).into_iter().cloned().collect();
        Ok(KeptSecrets::Found { secrets_in, copies })
    }

    async fn list(
        &mut self,
        secrets_in: &str,
        of_namespace: &str,
    ) -> Result<Option<&[SecretCopy]>> {
        let key = ListKey {
            secrets_in: secrets_in.to_owned(),
            of_namespace: of_namespace.to_owned(),
        };
        if !self.listed.contains_key(&key) {
            let listed = self
                .cluster
                .secret_copies(secrets_in, Some(of_namespace))
                .await;
            let listed = unless_forbidden(listed)
                .with_context(|| format!("cannot look for copies of Secrets in {secrets_in}"))?;
            self.listed.insert(key.clone(), listed);
        }
        Ok(self.listed.get(&key).and_then(Option::as_deref))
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
