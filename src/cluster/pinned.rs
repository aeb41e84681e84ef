//! An API server that serves the very certificate that the kubeconfig trusts. Go takes such a certificate as it is,
//! and so does kubectl. webpki refuses it if it is a CA's, as `openssl req -x509` makes them.

use std::sync::Arc;

use anyhow::Result;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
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

/// `None` unless a trusted certificate names the server, and the way to it is direct. The kube client takes no
/// verifier, so this puts its layers around another connector.
pub(super) fn client(config: &Config) -> Result<Option<Client>> {
    let trusted = Vec::from_iter(
        config
            .root_cert
            .iter()
            .flatten()
            .cloned()
            .map(CertificateDer::from),
    );
    let host = config
        .tls_server_name
        .as_deref()
        .or(config.cluster_url.host())
        .unwrap_or_default();
    let Ok(name) = ServerName::try_from(host.trim_matches(['[', ']']).to_owned()) else {
        return Ok(None);
    };
    let may_be_served = trusted
        .iter()
        .any(|certificate| check_name(certificate, &name).is_ok());
    if !may_be_served || config.proxy_url.is_some() || config.accept_invalid_certs {
        return Ok(None);
    }

    let (mut tls, mut roots) = (config.rustls_client_config()?, RootCertStore::empty());
    roots.add_parsable_certificates(trusted.iter().cloned());
    let chains =
        WebPkiServerVerifier::builder_with_provider(roots.into(), tls.crypto_provider().clone())
            .build()?;
    tls.dangerous()
        .set_certificate_verifier(Arc::new(Verifier { trusted, chains }));
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_connect_timeout(config.connect_timeout);
    let https = HttpsConnectorBuilder::new()
        .with_tls_config(tls)
        .https_or_http();
    let https = https
        .with_server_name_resolver(FixedServerNameResolver::new(name))
        .enable_http1()
        .wrap_connector(tcp);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(
            config
                .default_retry
                .then(|| RetryLayer::new(RetryPolicy::server_retry())),
        )
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(
            legacy::Client::builder(TokioExecutor::new())
                .pool_timer(TokioTimer::new())
                .build(https),
        );
    Ok(Some(Client::new(service, &config.default_namespace)))
}

fn check_name(certificate: &CertificateDer, name: &ServerName) -> Result<(), rustls::Error> {
    verify_server_name(&ParsedCertificate::try_from(certificate)?, name)
}

fn check_may_serve(certificate: &CertificateDer, now: UnixTime) -> Result<(), CertificateError> {
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate)
        .map_err(|_| CertificateError::BadEncoding)?;
    let purposes = parsed
        .extended_key_usage()
        .map_err(|_| CertificateError::BadEncoding)?;
    let now = now.as_secs().cast_signed();
    if now < parsed.validity().not_before.timestamp() {
        Err(CertificateError::NotValidYet)
    } else if now > parsed.validity().not_after.timestamp() {
        Err(CertificateError::Expired)
    } else if purposes.is_some_and(|purposes| !purposes.value.any && !purposes.value.server_auth) {
        Err(CertificateError::InvalidPurpose)
    } else {
        Ok(())
    }
}

#[derive(Debug)]
struct Verifier {
    trusted: Vec<CertificateDer<'static>>,
    chains: Arc<WebPkiServerVerifier>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        served: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if !self.trusted.iter().any(|trusted| trusted == served) {
            return self
                .chains
                .verify_server_cert(served, intermediates, name, ocsp_response, now);
        }
        check_may_serve(served, now)?;
        check_name(served, name).map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.chains
            .verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.chains
            .verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}
