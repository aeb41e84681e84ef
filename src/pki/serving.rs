//! The certificate and key with which the webhook serves TLS. The `server` module loads or issues one, and replaces it
//! while it runs.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arc_swap::ArcSwapOption;
use rustls::InconsistentKeys;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use x509_parser::time::ASN1Time;

use super::crypto::crypto_provider;
use super::trust::parse_certificates;

#[derive(Debug, thiserror::Error)]
pub enum CertificateError {
    #[error("it holds no valid PEM certificate")]
    NoCertificate,
    #[error("the certificate expired at {}", humantime::format_rfc3339_seconds(*.0))]
    Expired(SystemTime),
    #[error("it holds no usable, unencrypted PEM private key")]
    NoKey,
    #[error("the key does not belong to the certificate")]
    Mismatch,
}

/// The period in which a certificate is valid.
#[derive(Clone, Copy, Debug)]
pub struct Validity {
    pub start: SystemTime,
    pub end: SystemTime,
}

impl Validity {
    /// Returns `None` if the certificate does not parse.
    pub fn of(certificate: &CertificateDer<'_>) -> Option<Self> {
        let (_, parsed) = x509_parser::parse_x509_certificate(certificate).ok()?;
        Some(Self {
            start: system_time(parsed.validity().not_before),
            end: system_time(parsed.validity().not_after),
        })
    }

    /// The time until the certificate expires, which is zero once it has.
    pub fn time_left(self, now: SystemTime) -> Duration {
        self.end.duration_since(now).unwrap_or_default()
    }

    pub(super) fn has_expired(self, now: SystemTime) -> bool {
        self.end <= now
    }
}

/// Converts a certificate's time. A time before 1970 becomes the Unix epoch.
fn system_time(time: ASN1Time) -> SystemTime {
    let seconds = u64::try_from(time.timestamp()).unwrap_or(0);
    SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)
}

/// A certificate chain, with the private key of its first certificate.
#[derive(Debug)]
pub struct ServingCertificate {
    key: Arc<CertifiedKey>,
    pub validity: Validity,
}

impl ServingCertificate {
    pub fn from_pem(chain: &[u8], key: &[u8], now: SystemTime) -> Result<Self, CertificateError> {
        let certificate = Self::from_pem_even_if_expired(chain, key)?;
        if certificate.validity.has_expired(now) {
            return Err(CertificateError::Expired(certificate.validity.end));
        }
        Ok(certificate)
    }

    pub(super) fn from_pem_even_if_expired(
        chain: &[u8],
        key: &[u8],
    ) -> Result<Self, CertificateError> {
        let chain = parse_certificates(without_byte_order_mark(chain));
        let leaf = chain.first().ok_or(CertificateError::NoCertificate)?;
        let validity = Validity::of(leaf).ok_or(CertificateError::NoCertificate)?;

        let key_der = PrivateKeyDer::from_pem_slice(without_byte_order_mark(key))
            .map_err(|_| CertificateError::NoKey)?;
        let signing_key = crypto_provider()
            .key_provider
            .load_private_key(key_der)
            .map_err(|_| CertificateError::NoKey)?;

        let key = CertifiedKey::new(chain, signing_key);
        // Only a definite mismatch is refused. Any other error means that rustls cannot tell whether the two match.
        let mismatch = rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch);
        if key.keys_match() == Err(mismatch) {
            return Err(CertificateError::Mismatch);
        }
        Ok(Self {
            key: Arc::new(key),
            validity,
        })
    }

    pub fn chain(&self) -> &[CertificateDer<'static>] {
        &self.key.cert
    }
}

fn without_byte_order_mark(pem: &[u8]) -> &[u8] {
    pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem)
}

/// The certificate that new connections get. It is empty until one has been loaded or issued.
#[derive(Debug, Default)]
pub struct CurrentCertificate(ArcSwapOption<ServingCertificate>);

impl CurrentCertificate {
    pub fn get(&self) -> Option<Arc<ServingCertificate>> {
        self.0.load_full()
    }

    pub fn set(&self, certificate: ServingCertificate) {
        self.0.store(Some(certificate.into()));
    }
}

impl ResolvesServerCert for CurrentCertificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.get().map(|certificate| certificate.key.clone())
    }
}
