//! Loads the configuration and the certificate files, and loads them again when they change. A bad file is reported,
//! and the last good one stays in force.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use serde::de::IgnoredAny;

use super::reviewer::Reviewer;
use super::watched_file::{WatchedFile, wait_for_change};
use crate::cluster::Cluster;
use crate::engine::read_policy;
use crate::manifest::Source;
use crate::metrics::{Fault, Metrics};
use crate::pki::{CertificateError, CurrentCertificate, ServingCertificate};
use crate::policy::Policy;

/// Reads the file that `--config` names, for `serve` and for the commands.
pub fn load_policy(path: &Path) -> Result<Policy> {
    let source = Source::read(path).with_context(|| cannot_use_config(path))?;
    read_policy(&source.text).with_context(|| cannot_use_config(path))
}

fn cannot_use_config(path: &Path) -> String {
    format!("cannot use --config {}", path.display())
}

/// Turns the trash off in `policy` if there is no cluster connection. Such a server cannot patch a volume to `Retain`,
/// so it must neither block a volume's transition to `Released` nor assume that the trash protects any data.
pub(super) fn enforceable(mut policy: Policy, cluster: Option<&Cluster>) -> Policy {
    if policy.trash.enabled && cluster.is_none() {
        tracing::warn!(
            fix = "Run in a pod or pass --kubeconfig",
            "serving without the trash, which needs a cluster"
        );
        policy.trash.enabled = false;
    }
    policy
}

/// Gives the reviewer each new version of the configuration. Runs for ever.
pub(super) async fn follow_policy(
    file: WatchedFile,
    cluster: Option<Cluster>,
    reviewer: Arc<Reviewer>,
) {
    let metrics = &reviewer.metrics;
    let mut file = ConfigFile::new(file);
    loop {
        match file.next_policy().await {
            Ok(policy) => {
                let policy = enforceable(policy, cluster.as_ref());
                reviewer.policy.store(Arc::new(policy));
                metrics.config_valid.set(1);
                tracing::info!("reloaded the configuration");
            }
            Err(error) => {
                metrics.config_valid.set(0);
                metrics.errors(Fault::Config).inc();
                let error = format!("{error:#}");
                tracing::error!(error, "keeping the last good configuration");
            }
        }
    }
}

struct ConfigFile {
    file: WatchedFile,
    /// Whether the configuration in force came from a blank file.
    was_blank: bool,
}

impl ConfigFile {
    fn new(file: WatchedFile) -> Self {
        let was_blank = text_of(&file).is_ok_and(|text| is_blank(&text));
        Self { file, was_blank }
    }

    async fn next_policy(&mut self) -> Result<Policy> {
        wait_for_change(&mut [&mut self.file]).await;
        let policy = self.parse();
        policy.with_context(|| cannot_use_config(self.file.path()))
    }

    fn parse(&mut self) -> Result<Policy> {
        let text = text_of(&self.file)?;
        let is_blank_now = is_blank(&text);
        // Reject a file that has become blank. An editor that writes in place truncates the file first, and loading
        // that as the default configuration would turn off the configured protection.
        ensure!(
            self.was_blank || !is_blank_now,
            "it has been emptied; write {{}} to ask for the defaults"
        );
        let policy = read_policy(&text)?;
        self.was_blank = is_blank_now;
        Ok(policy)
    }
}

/// The text that the last poll read. Reading the file again might catch it in the middle of another write.
fn text_of(file: &WatchedFile) -> Result<String> {
    let bytes = file.contents().context("it is missing or cannot be read")?;
    Ok(Source::decode(bytes)?.text)
}

/// Whether there is nothing but white space, comments and document markers.
fn is_blank(yaml: &str) -> bool {
    serde_saphyr::from_multiple::<IgnoredAny>(yaml).is_ok_and(|documents| documents.is_empty())
}

/// The files that `--tls-cert` and `--tls-key` name.
pub(super) struct CertificateFiles {
    certificate: WatchedFile,
    key: WatchedFile,
}

impl CertificateFiles {
    pub fn watch(certificate: PathBuf, key: PathBuf) -> Self {
        Self {
            certificate: WatchedFile::new(certificate),
            key: WatchedFile::new(key),
        }
    }

    /// See [`WatchedFile::take`].
    pub fn take(&mut self) -> Self {
        Self {
            certificate: self.certificate.take(),
            key: self.key.take(),
        }
    }

    /// Loads the certificate and its key. An error names the flag whose file is at fault.
    pub fn load(&self) -> Result<ServingCertificate> {
        let certificate_flag = format!("--tls-cert {}", self.certificate.path().display());
        let key_flag = format!("--tls-key {}", self.key.path().display());
        let certificate = std::fs::read(self.certificate.path())
            .with_context(|| format!("cannot read {certificate_flag}"))?;
        let key =
            std::fs::read(self.key.path()).with_context(|| format!("cannot read {key_flag}"))?;

        ServingCertificate::from_pem(&certificate, &key, SystemTime::now()).map_err(|error| {
            let flags = match error {
                CertificateError::NoCertificate | CertificateError::Expired(_) => certificate_flag,
                CertificateError::NoKey => key_flag,
                CertificateError::Mismatch => format!("{certificate_flag} with {key_flag}"),
            };
            anyhow::Error::from(error).context(format!("cannot use {flags}"))
        })
    }
}

/// Puts each new certificate in `current`. Runs for ever.
pub(super) async fn follow_certificate(
    mut files: CertificateFiles,
    current: Arc<CurrentCertificate>,
    metrics: Arc<Metrics>,
) {
    loop {
        wait_for_change(&mut [&mut files.certificate, &mut files.key]).await;
        match files.load() {
            Ok(certificate) => {
                current.set(certificate);
                tracing::info!("reloaded the serving certificate");
            }
            Err(error) => {
                metrics.errors(Fault::Certificate).inc();
                let error = format!("{error:#}");
                tracing::error!(error, "keeping the last good certificate");
            }
        }
    }
}
