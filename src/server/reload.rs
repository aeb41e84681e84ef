//! Follows the configuration and certificate files.
//!
//! Contents are compared, because a mounted `ConfigMap` or Secret changes by the swap of a symlink.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};

use super::reviewer::Reviewer;
use crate::manifest;
use crate::metrics::{Fault, Metrics};
use crate::pki::{Identity, IdentityError, Served};
use crate::policy::Policy;

const INTERVAL: Duration = Duration::from_millis(500);

pub fn load_policy(path: &Path) -> Result<Policy> {
    let load = || anyhow::Ok(crate::engine::read_policy(&manifest::Source::read(path)?.text)?);
    load().with_context(|| format!("cannot use --config {}", path.display()))
}

pub fn load_identity(certificate: &Path, key: &Path) -> Result<Identity> {
    let flags = [format!("--tls-cert {}", certificate.display()), format!("--tls-key {}", key.display())];
    let read = |path, flag| std::fs::read(path).with_context(|| format!("cannot read {flag}"));
    Identity::from_pem(&read(certificate, &flags[0])?, &read(key, &flags[1])?, SystemTime::now()).map_err(|error| {
        let culprit = match error {
            IdentityError::NoCertificate | IdentityError::Expired(_) => flags[0].clone(),
            IdentityError::NoKey => flags[1].clone(),
            IdentityError::Mismatch => flags.join(" with "),
        };
        anyhow::Error::from(error).context(format!("cannot use {culprit}"))
    })
}

/// The contents of some files, as last acted on. Take it before loading them, so that no change slips through.
pub struct Snapshot {
    paths: Vec<PathBuf>,
    contents: Vec<Option<Vec<u8>>>,
}

impl Snapshot {
    pub fn of(paths: Vec<PathBuf>) -> Self {
        // A pipe can be read only once.
        let contents = paths.iter().map(|path| path.is_file().then(|| std::fs::read(path).ok()).flatten()).collect();
        Self { paths, contents }
    }

    /// Waits for new contents that stay the same between two looks, since a file may be half written.
    async fn changed(&mut self) {
        let mut last = self.contents.clone();
        loop {
            tokio::time::sleep(INTERVAL).await;
            let now = Self::of(self.paths.clone()).contents;
            if now == last && now != self.contents {
                self.contents = now;
                return;
            }
            last = now;
        }
    }
}

pub async fn follow_policy(mut file: Snapshot, reviewer: Arc<Reviewer>) {
    loop {
        file.changed().await;
        let loaded = load_policy(&file.paths[0]);
        reviewer.metrics.config_valid.set(loaded.is_ok().into());
        match loaded {
            Ok(policy) => {
                reviewer.policy.store(policy.into());
                tracing::info!("reloaded the configuration");
            }
            Err(error) => {
                reviewer.metrics.errors(Fault::Config).inc();
                tracing::error!(error = format!("{error:#}"), "keeping the last good configuration");
            }
        }
    }
}

pub async fn follow_identity(mut files: Snapshot, served: Arc<Served>, metrics: Arc<Metrics>) {
    loop {
        files.changed().await;
        match load_identity(&files.paths[0], &files.paths[1]) {
            Ok(identity) => {
                served.set(identity);
                tracing::info!("reloaded the serving certificate");
            }
            Err(error) => {
                metrics.errors(Fault::Certificate).inc();
                tracing::error!(error = format!("{error:#}"), "keeping the last good certificate");
            }
        }
    }
}
