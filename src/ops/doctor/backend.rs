//! `doctor`'s checks that a webhook's backend answers, with a certificate that its caBundle trusts.
//!
//! A webhook that fails open shows no error, so the cause has to be found from the outside: by connecting to it where
//! that is possible, and otherwise from its endpoints and its Secret.

use std::io;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use k8s_openapi::api::admissionregistration::v1::ServiceReference;
use rustls::CertificateError;
use rustls::pki_types::{CertificateDer, ServerName};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::check::Check;
use crate::cluster::{Cluster, SecretName, Webhook, WebhookConfiguration};
use crate::pki::{self, Validity};

const BACKEND: &str = "backend";
const TRUST: &str = "trust";
const EXPIRY: &str = "expiry";

const FIX_BUNDLE: &str = "a running guard or cert-manager restores the right caBundle; if that does not happen, its log says why";
const FIX_BACKEND: &str = "look at the guard's pods and their logs, and at any NetworkPolicy or firewall in front of them; in an emergency, \
     `gitops-guard disable` removes the guard's webhooks";

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const HTTPS_PORT: u16 = 443;

/// What an attempt to connect to a backend has shown.
enum Connection {
    /// Carries the validity period of the certificate that was served.
    Trusted(Validity),
    /// Carries the reason why the certificate is not trusted.
    Untrusted(String),
    /// There is nothing to connect to. Carries the reason, worded to follow the backend's name.
    NoBackend(&'static str),
}

/// Where the API server connects to, and which name it expects in the certificate.
struct Target {
    host: String,
    port: u16,
    server_name: String,
}

/// The Service that the webhook calls, or its URL without the path.
pub fn name(webhook: &Webhook) -> String {
    if let Some(service) = &webhook.client_config.service {
        return format!("Service {}/{}", service.namespace, service.name);
    }
    let url = webhook.client_config.url.as_deref().unwrap_or_default();
    // In `https://host/path`, the third slash ends the host.
    let up_to_host: Vec<&str> = url.split('/').take(3).collect();
    up_to_host.join("/")
}

/// Checks one webhook's backend and certificates. `dry_run` is the result of the test write through the API server.
pub async fn check(
    cluster: &Cluster,
    configuration: &WebhookConfiguration,
    webhook: &Webhook,
    dry_run: &Check,
) -> Vec<Check> {
    let backend = name(webhook);
    let bundle = format!("the caBundle of {}", webhook.name);
    let mut checks = Vec::new();
    match connect(cluster, webhook).await {
        Ok(Connection::Trusted(validity)) => {
            checks.push(Check::ok(BACKEND, format!("{backend} answers")));
            checks.push(Check::ok(
                TRUST,
                format!("{bundle} trusts the serving certificate"),
            ));
            checks.push(check_expiry("the serving certificate", validity));
        }
        Ok(Connection::Untrusted(reason)) => {
            checks.push(Check::ok(BACKEND, format!("{backend} answers")));
            let detail = format!("{bundle} does not trust the certificate of {backend}: {reason}");
            checks.push(Check::fault(TRUST, detail, FIX_BUNDLE));
        }
        Ok(Connection::NoBackend(reason)) => {
            checks.push(Check::fault(
                BACKEND,
                format!("{backend} {reason}"),
                FIX_BACKEND,
            ));
            checks.push(check_stored_certificate(cluster, configuration, webhook).await);
        }
        Err(error) => {
            // Few machines outside a cluster can reach its Services, so this is not a fault as long as the API server
            // can.
            if dry_run.is_ok() {
                let detail = format!("{backend} cannot be reached from here: {error:#}");
                checks.push(Check::skipped(BACKEND, detail));
            } else {
                let detail = format!("{backend} does not answer from here: {error:#}");
                checks.push(Check::fault(BACKEND, detail, FIX_BACKEND));
            }
            checks.push(check_stored_certificate(cluster, configuration, webhook).await);
        }
    }

    let cas = pki::parse_certificates(webhook.ca_bundle());
    let longest_lived = cas
        .iter()
        .filter_map(Validity::of)
        .max_by_key(|validity| validity.end);
    if let Some(validity) = longest_lived {
        checks.push(check_expiry("the CA", validity));
    }
    checks
}

async fn connect(cluster: &Cluster, webhook: &Webhook) -> Result<Connection> {
    let Some(service) = &webhook.client_config.service else {
        let url = webhook.client_config.url.as_deref().unwrap_or_default();
        return handshake(Target::of_url(url)?, webhook.ca_bundle()).await;
    };
    let Some(backend) = cluster.service_backend(service).await? else {
        return Ok(Connection::NoBackend("does not exist"));
    };
    if backend.ready_endpoints == Some(0) {
        return Ok(Connection::NoBackend("has no ready endpoint"));
    }
    let host = backend.host.context("it has no address")?;
    handshake(Target::of_service(service, host)?, webhook.ca_bundle()).await
}

impl Target {
    fn of_service(service: &ServiceReference, host: String) -> Result<Self> {
        Ok(Self {
            host,
            port: service.port.map_or(Ok(HTTPS_PORT), u16::try_from)?,
            server_name: format!("{}.{}.svc", service.name, service.namespace),
        })
    }

    fn of_url(url: &str) -> Result<Self> {
        let url: hyper::Uri = url.parse()?;
        let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
        Ok(Self {
            host: host.to_owned(),
            port: url.port_u16().unwrap_or(HTTPS_PORT),
            server_name: host.to_owned(),
        })
    }
}

async fn handshake(target: Target, ca_bundle: &[u8]) -> Result<Connection> {
    let config = rustls::ClientConfig::builder_with_provider(pki::crypto_provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(pki::root_store(ca_bundle))
        .with_no_client_auth();
    let connector = TlsConnector::from(Arc::new(config));
    let server_name = ServerName::try_from(target.server_name)?;
    let attempt = async {
        let tcp = TcpStream::connect((target.host, target.port)).await?;
        connector.connect(server_name, tcp).await
    };
    let result = tokio::time::timeout(CONNECT_TIMEOUT, attempt)
        .await
        .context("the connection timed out")?;

    let stream = match result {
        Ok(stream) => stream,
        Err(error) => return Ok(Connection::Untrusted(why_untrusted(&error).ok_or(error)?)),
    };
    let (_tcp, session) = stream.get_ref();
    let chain = session.peer_certificates().unwrap_or_default();
    let validity = chain.first().and_then(Validity::of);
    Ok(Connection::Trusted(
        validity.context("its certificate cannot be read")?,
    ))
}

/// Why the certificate is not trusted, or `None` if the error does not prove that the API server would reject it.
fn why_untrusted(error: &io::Error) -> Option<String> {
    let rustls::Error::InvalidCertificate(fault) = error.get_ref()?.downcast_ref()? else {
        return None;
    };
    match fault {
        CertificateError::UnknownIssuer | CertificateError::BadSignature => {
            Some("it is signed by another CA".to_owned())
        }
        // The API server accepts some certificates that rustls rejects, such as a CA certificate used as a serving
        // certificate.
        CertificateError::Other(_) => None,
        _ => Some(fault.to_string()),
    }
}

/// Compares the caBundle with the certificate in the backend's Secret. This is the fallback when the backend cannot be
/// reached.
async fn check_stored_certificate(
    cluster: &Cluster,
    configuration: &WebhookConfiguration,
    webhook: &Webhook,
) -> Check {
    if webhook.ca_bundle().is_empty() {
        return Check::fault(
            TRUST,
            format!("{} has no caBundle", webhook.name),
            FIX_BUNDLE,
        );
    }
    let Some(Ok(secret)) = configuration.ca_secret().map(str::parse::<SecretName>) else {
        return Check::skipped(
            TRUST,
            "the webhook configuration names no Secret to compare its caBundle with",
        );
    };
    let chain = match read_chain(cluster, &secret).await {
        Ok(chain) => chain,
        Err(error) => return Check::skipped(TRUST, format!("{error:#}")),
    };

    let bundle = format!("the caBundle of {}", webhook.name);
    if pki::trusts(webhook.ca_bundle(), &chain) {
        return Check::ok(
            TRUST,
            format!("{bundle} trusts the certificate in Secret {secret}"),
        );
    }
    let detail = format!(
        "{bundle} does not trust the certificate in Secret {secret}, which has expired or is from another CA"
    );
    Check::fault(TRUST, detail, FIX_BUNDLE)
}

async fn read_chain(
    cluster: &Cluster,
    secret: &SecretName,
) -> Result<Vec<CertificateDer<'static>>> {
    let pem = cluster.stored_certificates(secret).await?;
    let pem = pem.with_context(|| format!("Secret {secret} holds no certificate"))?;
    Ok(pki::parse_certificates(pem.as_bytes()))
}

/// Reports a fault if the time left is less than both a fifth of the certificate's lifetime and two weeks. The chart's
/// alert uses the same limits.
fn check_expiry(subject: &str, validity: Validity) -> Check {
    let lifetime = validity
        .end
        .duration_since(validity.start)
        .unwrap_or_default();
    let notice = (lifetime / 5).min(Duration::from_hours(14 * 24));
    let end = humantime::format_rfc3339_seconds(validity.end);
    let detail = format!("{subject} is valid until {end}");
    if validity.time_left(SystemTime::now()) >= notice {
        return Check::ok(EXPIRY, detail);
    }
    Check::fault(
        EXPIRY,
        detail,
        "renew it; if the guard or cert-manager should have, their logs say why they did not",
    )
}
