//! Follows the configuration and certificate files.
//!
//! Contents are compared, because a mounted `ConfigMap` or Secret changes by the swap of a symlink.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use serde::de::IgnoredAny;

use super::reviewer::Reviewer;
use crate::engine::read_policy;
use crate::manifest;
use crate::metrics::{Fault, Metrics};
use crate::pki::{Identity, IdentityError, Served};
use crate::policy::Policy;

const INTERVAL: Duration = Duration::from_millis(500);

pub fn load_policy(path: &Path) -> Result<Policy> {
    let load = || anyhow::Ok(read_policy(&manifest::Source::read(path)?.text)?);
    load().with_context(|| format!("cannot use --config {}", path.display()))
}

pub fn load_identity(certificate: &Path, key: &Path) -> Result<Identity> {
    let flags = [
        format!("--tls-cert {}", certificate.display()),
        format!("--tls-key {}", key.display()),
    ];
    let read = |path, flag| std::fs::read(path).with_context(|| format!("cannot read {flag}"));
    Identity::from_pem(
        &read(certificate, &flags[0])?,
        &read(key, &flags[1])?,
        SystemTime::now(),
    )
    .map_err(|error| {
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
        let contents = paths
            .iter()
            .map(|path| path.is_file().then(|| std::fs::read(path).ok()).flatten())
            .collect();
        Self { paths, contents }
    }

    /// Leaves nothing behind, so a task that is restarted loads the files again.
    pub fn take(&mut self) -> Self {
        Self {
            paths: self.paths.clone(),
            contents: std::mem::replace(&mut self.contents, vec![None; self.paths.len()]),
        }
    }

    /// The first file as it was seen. Read again, it might be in the middle of its next write.
    fn text(&self) -> Result<String> {
        let bytes = self.contents[0]
            .as_deref()
            .context("it is missing or cannot be read")?;
        Ok(manifest::Source::decode(bytes)?.text)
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

/// Whether there is nothing but white space, comments and document markers.
fn is_blank(yaml: &str) -> bool {
    serde_saphyr::from_multiple::<IgnoredAny>(yaml).is_ok_and(|documents| documents.is_empty())
}

pub async fn follow_policy(mut file: Snapshot, reviewer: Arc<Reviewer>) {
    let mut has_settings = !file.text().is_ok_and(|text| is_blank(&text));
    loop {
        file.changed().await;
        let loaded = file.text().and_then(|text| {
            // A write in place empties the file first, and the defaults would lift whatever it protects.
            ensure!(
                !(has_settings && is_blank(&text)),
                "it has been emptied; write {{}} to ask for the defaults"
            );
            let policy = read_policy(&text)?;
            has_settings = !is_blank(&text);
            Ok(policy)
        });
        let loaded =
            loaded.with_context(|| format!("cannot use --config {}", file.paths[0].display()));
        reviewer.metrics.config_valid.set(loaded.is_ok().into());
        match loaded {
            Ok(policy) => {
                reviewer.policy.store(policy.into());
                tracing::info!("reloaded the configuration");
            }
            Err(error) => {
                reviewer.metrics.errors(Fault::Config).inc();
                tracing::error!(
                    error = format!("{error:#}"),
                    "keeping the last good configuration"
                );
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
                tracing::error!(
                    error = format!("{error:#}"),
                    "keeping the last good certificate"
                );
            }
        }
    }
}
