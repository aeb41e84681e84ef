//! Whether a webhook's backend answers, with a certificate that its caBundle trusts.
//!
//! A webhook that fails open shows no error, so the cause has to be found from the outside: by connecting to it where
//! that is possible, and otherwise from its endpoints and its Secret.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::report::Check;
use crate::cluster::{Cluster, Registration, Webhook};
use crate::pki::{self, Validity};

const DIAL_TIMEOUT: Duration = Duration::from_secs(3);
const RESTORE_BUNDLE: &str = "a running guard, or cert-manager, puts the right caBundle back; if it does not, its log says why";
const REVIVE: &str = "look at the guard's pods and their logs, and at any NetworkPolicy or firewall in front of them";

pub fn name(webhook: &Webhook) -> String {
    match (&webhook.client_config.service, &webhook.client_config.url) {
        (Some(service), _) => format!("Service {}/{}", service.namespace, service.name),
        (None, url) => url
            .as_deref()
            .unwrap_or_default()
            .split('/')
            .take(3)
            .collect::<Vec<_>>()
            .join("/"),
    }
}

pub async fn check(
    cluster: &Cluster,
    registration: &Registration,
    webhook: &Webhook,
    dry_run_passed: bool,
) -> Vec<Check> {
    let backend = name(webhook);
    let validities: Vec<_> = pki::certificates(webhook.ca_bundle())
        .iter()
        .filter_map(Validity::of)
        .collect();
    let bundle_expiry = validities
        .into_iter()
        .max_by_key(|validity| validity.end)
        .map(|validity| expiry("the CA", validity));
    let mut checks = match reach(cluster, webhook).await {
        Ok(Reach::Trusted(served)) => vec![
            Check::ok("backend", format!("{backend} answers")),
            Check::ok(
                "trust",
                format!("the caBundle of {} trusts it", webhook.name),
            ),
            expiry("the serving certificate", served),
        ],
        Ok(Reach::Untrusted(cause)) => {
            let detail = format!(
                "the caBundle of {} does not trust the certificate of {backend}: {cause}",
                webhook.name
            );
            vec![
                Check::ok("backend", format!("{backend} answers")),
                Check::fault("trust", detail, RESTORE_BUNDLE),
            ]
        }
        Ok(Reach::Dead(cause)) => vec![
            Check::fault("backend", format!("{backend} {cause}"), REVIVE),
            stored_trust(cluster, registration, webhook).await,
        ],
        Err(error) if dry_run_passed => {
            vec![
                Check::skipped(
                    "backend",
                    format!("{backend} cannot be reached from here: {error:#}"),
                ),
                stored_trust(cluster, registration, webhook).await,
            ]
        }
        Err(error) => vec![
            Check::fault(
                "backend",
                format!("{backend} does not answer from here: {error:#}"),
                REVIVE,
            ),
            stored_trust(cluster, registration, webhook).await,
        ],
    };
    checks.extend(bundle_expiry);
    checks
}

enum Reach {
    Trusted(Validity),
    Untrusted(String),
    Dead(&'static str),
}

async fn reach(cluster: &Cluster, webhook: &Webhook) -> Result<Reach> {
    let (host, port, server_name) = if let Some(service) = &webhook.client_config.service {
        let Some(backend) = cluster.backend(service).await? else {
            return Ok(Reach::Dead("does not exist"));
        };
        if backend.ready_endpoints == Some(0) {
            return Ok(Reach::Dead("has no ready endpoint"));
        }
        let server_name = format!("{}.{}.svc", service.name, service.namespace);
        (
            backend.cluster_ip.context("it has no address")?,
            service.port.unwrap_or(443).try_into()?,
            server_name,
        )
    } else {
        let url: hyper::Uri = webhook
            .client_config
            .url
            .as_deref()
            .unwrap_or_default()
            .parse()?;
        let host = url
            .host()
            .unwrap_or_default()
            .trim_matches(['[', ']'])
            .to_owned();
        (host.clone(), url.port_u16().unwrap_or(443), host)
    };
    let config = rustls::ClientConfig::builder_with_provider(pki::provider())
        .with_safe_default_protocol_versions()?;
    let tls = tokio_rustls::TlsConnector::from(std::sync::Arc::new(
        config
            .with_root_certificates(pki::roots(webhook.ca_bundle()))
            .with_no_client_auth(),
    ));
    let server_name = ServerName::try_from(server_name)?;
    let handshake = async {
        tls.connect(server_name, TcpStream::connect((host, port)).await?)
            .await
    };
    match timeout(DIAL_TIMEOUT, handshake)
        .await
        .context("the connection timed out")?
    {
        Ok(stream) => {
            let leaf = stream
                .get_ref()
                .1
                .peer_certificates()
                .and_then(<[_]>::first);
            Ok(Reach::Trusted(
                leaf.and_then(Validity::of)
                    .context("its certificate cannot be read")?,
            ))
        }
        Err(error) => match error.get_ref().and_then(|cause| cause.downcast_ref()) {
            Some(rustls::Error::InvalidCertificate(
                rustls::CertificateError::UnknownIssuer | rustls::CertificateError::BadSignature,
            )) => Ok(Reach::Untrusted("it is signed by another CA".into())),
            // The API server accepts some certificates that rustls does not, such as a CA that serves.
            Some(rustls::Error::InvalidCertificate(cause))
                if !matches!(cause, rustls::CertificateError::Other(_)) =>
            {
                Ok(Reach::Untrusted(cause.to_string()))
            }
            _ => Err(error.into()),
        },
    }
}

async fn stored_trust(cluster: &Cluster, registration: &Registration, webhook: &Webhook) -> Check {
    if webhook.ca_bundle().is_empty() {
        return Check::fault(
            "trust",
            format!("{} has no caBundle", webhook.name),
            RESTORE_BUNDLE,
        );
    }
    let stored = async {
        let secret = registration.ca_secret().and_then(|name| name.parse().ok());
        let secret = secret.context("the configuration names no Secret")?;
        let pem = cluster
            .stored_certificates(&secret)
            .await?
            .with_context(|| format!("Secret {secret} holds no certificate"))?;
        anyhow::Ok((secret, pki::certificates(pem.as_bytes())))
    };
    match stored.await {
        Ok((secret, chain)) if pki::trusts(webhook.ca_bundle(), &chain) => Check::ok(
            "trust",
            format!("the caBundle of {} trusts Secret {secret}", webhook.name),
        ),
        Ok((secret, _)) => {
            let detail = format!(
                "the caBundle of {} does not trust the certificate in Secret {secret}, which has expired or is from another CA",
                webhook.name
            );
            Check::fault("trust", detail, RESTORE_BUNDLE)
        }
        Err(error) => Check::skipped("trust", format!("{error:#}")),
    }
}

/// The same bounds as the chart's alert.
fn expiry(what: &str, validity: Validity) -> Check {
    let lifetime = validity
        .end
        .duration_since(validity.start)
        .unwrap_or_default();
    let detail = format!(
        "{what} is valid until {}",
        humantime::format_rfc3339_seconds(validity.end)
    );
    if validity.left(SystemTime::now()) < (lifetime / 5).min(Duration::from_hours(14 * 24)) {
        Check::fault(
            "expiry",
            detail,
            "renew it; if the guard or cert-manager should have, their logs say why they did not",
        )
    } else {
        Check::ok("expiry", detail)
    }
}
