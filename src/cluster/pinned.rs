//! A client for an API server whose serving certificate is itself the one that the kubeconfig trusts. The `connect`
//! module tries this client first.
//!
//! Go, and therefore kubectl, accepts such a certificate. webpki refuses it if it is marked as a CA, as
//! `openssl req -x509` marks it. The kube client accepts no custom verifier, so this module wraps kube's layers around
//! its own connector.

use std::sync::Arc;

use anyhow::Result;
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt;
use kube::client::retry::RetryPolicy;
use kube::{Client, Config};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tower::retry::RetryLayer;
use tower::{BoxError, ServiceBuilder};

/// Gives `None` if the ordinary client should be used: no trusted certificate names the server, verification is off, or
/// a proxy is configured, which this client cannot use.
pub(super) fn client(config: &Config) -> Result<Option<Client>> {
    if config.proxy_url.is_some() || config.accept_invalid_certs {
        return Ok(None);
    }
    let Some(name) = server_name(config) else {
        return Ok(None);
    };
    let roots = config.root_cert.iter().flatten();
    let trusted: Vec<_> = roots.cloned().map(CertificateDer::from).collect();
    let may_be_served = trusted
        .iter()
        .any(|certificate| check_name(certificate, &name).is_ok());
    if !may_be_served {
        return Ok(None);
    }

    let connector = connector(config, name, trusted)?;
    let http = legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .build(connector);
    let retries = if config.default_retry {
        Some(RetryLayer::new(RetryPolicy::server_retry()))
    } else {
        None
    };
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(retries)
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(Some(Client::new(service, &config.default_namespace)))
}

/// The name that the server's certificate must have.
fn server_name(config: &Config) -> Option<ServerName<'static>> {
    let host = config
        .tls_server_name
        .as_deref()
        .or(config.cluster_url.host())?;
    // A URL has an IPv6 address in brackets, and a certificate does not.
    let host = host.trim_matches(['[', ']']);
    ServerName::try_from(host.to_owned()).ok()
}

fn connector(
    config: &Config,
    name: ServerName<'static>,
    trusted: Vec<CertificateDer<'static>>,
) -> Result<HttpsConnector<HttpConnector>> {
    let mut tls = config.rustls_client_config()?;
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(trusted.iter().cloned());
    let provider = Arc::clone(tls.crypto_provider());
    let webpki = WebPkiServerVerifier::builder_with_provider(Arc::new(roots), provider).build()?;
    tls.dangerous()
        .set_certificate_verifier(Arc::new(PinnedVerifier { trusted, webpki }));

    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_connect_timeout(config.connect_timeout);
    let connector = HttpsConnectorBuilder::new()
        .with_tls_config(tls)
        .https_or_http()
        .with_server_name_resolver(FixedServerNameResolver::new(name))
        .enable_http1()
        .wrap_connector(tcp);
    Ok(connector)
}

fn check_name(certificate: &CertificateDer, name: &ServerName) -> Result<(), rustls::Error> {
    verify_server_name(&ParsedCertificate::try_from(certificate)?, name)
}

/// Checks the validity period and the extended key usage, as Go does even for a directly trusted certificate.
fn check_may_serve(certificate: &CertificateDer, now: UnixTime) -> Result<(), CertificateError> {
    let (_rest, parsed) = x509_parser::parse_x509_certificate(certificate)
        .map_err(|_| CertificateError::BadEncoding)?;
    let purposes = parsed
        .extended_key_usage()
        .map_err(|_| CertificateError::BadEncoding)?;
    let is_for_servers =
        purposes.is_none_or(|purposes| purposes.value.any || purposes.value.server_auth);

    let now = now.as_secs().cast_signed();
    if now < parsed.validity().not_before.timestamp() {
        Err(CertificateError::NotValidYet)
    } else if now > parsed.validity().not_after.timestamp() {
        Err(CertificateError::Expired)
    } else if is_for_servers {
        Ok(())
    } else {
        Err(CertificateError::InvalidPurpose)
    }
}

/// Accepts a certificate that is itself trusted, and leaves all else to webpki.
#[derive(Debug)]
struct PinnedVerifier {
    trusted: Vec<CertificateDer<'static>>,
    webpki: Arc<WebPkiServerVerifier>,
}

impl ServerCertVerifier for PinnedVerifier {
    fn verify_server_cert(
        &self,
        served: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let is_pinned = self.trusted.iter().any(|trusted| trusted == served);
        if !is_pinned {
            return self
                .webpki
                .verify_server_cert(served, intermediates, name, ocsp_response, now);
        }
        check_may_serve(served, now)?;
        check_name(served, name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.webpki
            .verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.webpki
            .verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.webpki.supported_verify_schemes()
    }
}
