//! The flags of `gitops-guard serve` that say where the serving certificate comes from.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::cluster::{SecretName, SelfManaged};
use crate::server::{CertificateSource, Certificates};

#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// The serving certificate and its chain, in PEM; reloaded when it changes
    #[arg(
        long,
        env = "GITOPS_GUARD_TLS_CERT",
        value_name = "FILE",
        requires = "tls_key"
    )]
    tls_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(
        long,
        env = "GITOPS_GUARD_TLS_KEY",
        value_name = "FILE",
        requires = "tls_cert"
    )]
    tls_key: Option<PathBuf>,
    /// Its CA, to inject as the caBundle
    #[arg(long, env = "GITOPS_GUARD_TLS_CA", value_name = "FILE", requires_all = ["tls_cert", "webhook_configuration"])]
    tls_ca: Option<PathBuf>,
    /// Keep a CA in this Secret, and issue the serving certificate from it
    #[arg(
        long,
        env = "GITOPS_GUARD_CA_SECRET",
        value_name = "NAMESPACE/NAME",
        conflicts_with = "tls_cert",
        requires = "tls_name"
    )]
    ca_secret: Option<SecretName>,
    /// A DNS name or IP address for the certificates that the guard issues
    #[arg(
        long,
        env = "GITOPS_GUARD_TLS_NAME",
        value_name = "NAME",
        value_delimiter = ','
    )]
    tls_name: Vec<String>,
    /// How long a new CA is valid; it is replaced when a third is left
    #[arg(long, env = "GITOPS_GUARD_CA_LIFETIME", value_name = "TIME", default_value = "365d", value_parser = parse_period)]
    ca_lifetime: Duration,
    /// How long two CAs are trusted before the switch, and again after it
    #[arg(long, env = "GITOPS_GUARD_CA_OVERLAP", value_name = "TIME", default_value = "10m", value_parser = parse_period)]
    ca_overlap: Duration,
    /// How long an issued certificate is valid; it is replaced when half is left
    #[arg(long, env = "GITOPS_GUARD_LEAF_LIFETIME", value_name = "TIME", default_value = "24h", value_parser = parse_period)]
    leaf_lifetime: Duration,
    /// The name of the webhook configurations whose caBundle to check, and to set if the CA is known
    #[arg(long, env = "GITOPS_GUARD_WEBHOOK_CONFIGURATION", value_name = "NAME")]
    webhook_configuration: Option<String>,
    /// Serve only clients with a certificate from this CA
    #[arg(long, env = "GITOPS_GUARD_CLIENT_CA", value_name = "FILE")]
    client_ca: Option<PathBuf>,
    /// Where to write ca.crt and webhooks.yaml for a development certificate
    #[arg(long, env = "GITOPS_GUARD_DEV_CERT_DIR", value_name = "DIR", conflicts_with_all = ["tls_cert", "ca_secret"])]
    dev_cert_dir: Option<PathBuf>,
}

fn parse_period(text: &str) -> Result<Duration> {
    let period = humantime::parse_duration(text)?;
    let allowed = Duration::from_secs(2)..=Duration::from_hours(100 * 366 * 24);
    ensure!(
        allowed.contains(&period),
        "expected between 2 seconds and 100 years"
    );
    Ok(period)
}

impl From<Arguments> for Certificates {
    fn from(flags: Arguments) -> Self {
        let source = if let Some(certificate) = flags.tls_cert
            && let Some(key) = flags.tls_key
        {
            CertificateSource::Files {
                certificate,
                key,
                authority: flags.tls_ca,
            }
        } else if let Some(secret) = flags.ca_secret {
            CertificateSource::SelfManaged(SelfManaged {
                secret,
                names: flags.tls_name,
                ca_lifetime: flags.ca_lifetime,
                leaf_lifetime: flags.leaf_lifetime,
                overlap: flags.ca_overlap,
            })
        } else {
            CertificateSource::Development {
                names: flags.tls_name,
                folder: flags.dev_cert_dir,
            }
        };
        Self {
            source,
            webhook_configuration: flags.webhook_configuration,
            client_ca: flags.client_ca,
        }
    }
}
