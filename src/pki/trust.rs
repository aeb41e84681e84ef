//! CA bundles: reading them, and telling whether they trust a certificate. The `cluster` module uses this to keep the
//! caBundle of the webhook configurations current, and the `doctor` command to check it.

use rustls::RootCertStore;
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::ParsedCertificate;

use super::crypto::crypto_provider;

/// The certificates in PEM text, up to the first malformed section. Other content is skipped.
pub fn parse_certificates(pem: &[u8]) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem)
        .map_while(Result::ok)
        .collect()
}

pub fn root_store(pem: &[u8]) -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(parse_certificates(pem));
    roots
}

/// Whether a client with this CA bundle accepts the chain now. The names in the certificate are not checked.
pub fn trusts(bundle: &[u8], chain: &[CertificateDer<'_>]) -> bool {
    let Some((leaf, intermediates)) = chain.split_first() else {
        return false;
    };
    // The API server also accepts a certificate that is itself in the bundle.
    if parse_certificates(bundle).contains(leaf) {
        return true;
    }
    let Ok(leaf) = ParsedCertificate::try_from(leaf) else {
        return false;
    };
    let algorithms = crypto_provider().signature_verification_algorithms.all;
    let verified = verify_server_cert_signed_by_trust_anchor(
        &leaf,
        &root_store(bundle),
        intermediates,
        UnixTime::now(),
        algorithms,
    );
    verified.is_ok()
}

/// Whether two bundles have the same certificates, whatever their order and the layout of their PEM.
pub fn are_same_roots(first: &[u8], second: &[u8]) -> bool {
    let first = parse_certificates(first);
    let second = parse_certificates(second);
    first.iter().all(|root| second.contains(root)) && second.iter().all(|root| first.contains(root))
}

pub fn to_pem(certificate: &CertificateDer<'_>) -> String {
    pem::encode(&pem::Pem::new("CERTIFICATE", certificate.to_vec()))
}
