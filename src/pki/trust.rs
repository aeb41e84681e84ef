use rustls::RootCertStore;
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::ParsedCertificate;

/// The certificates in PEM text. Whatever else it holds is passed over.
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

/// Whether a client with this CA bundle accepts the chain today, leaving names aside.
pub fn trusts(bundle: &[u8], chain: &[CertificateDer<'_>]) -> bool {
    let Some((leaf, intermediates)) = chain.split_first() else {
        return false;
    };
    let algorithms = super::crypto_provider()
        .signature_verification_algorithms
        .all;
    let signed = |leaf| {
        verify_server_cert_signed_by_trust_anchor(
            &leaf,
            &root_store(bundle),
            intermediates,
            UnixTime::now(),
            algorithms,
        )
    };
    // The API server also accepts a certificate that is itself in the bundle.
    parse_certificates(bundle).contains(leaf)
        || ParsedCertificate::try_from(leaf).and_then(signed).is_ok()
}

/// Whether two bundles have the same certificates, in whatever order and spelling.
pub fn are_same_roots(first: &[u8], second: &[u8]) -> bool {
    let [first, second] = [first, second].map(parse_certificates);
    first.iter().all(|root| second.contains(root)) && second.iter().all(|root| first.contains(root))
}

pub fn to_pem(certificate: &CertificateDer<'_>) -> String {
    pem::encode(&pem::Pem::new("CERTIFICATE", certificate.to_vec()))
}
