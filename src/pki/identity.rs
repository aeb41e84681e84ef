//! A serving certificate with its key.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arc_swap::ArcSwapOption;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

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

#[derive(Clone, Copy, Debug)]
pub struct Validity {
    pub start: SystemTime,
    pub end: SystemTime,
}

impl Validity {
    pub fn of(certificate: &CertificateDer<'_>) -> Option<Self> {
        let (_, parsed) = x509_parser::parse_x509_certificate(certificate).ok()?;
        let [start, end] =
            [parsed.validity().not_before, parsed.validity().not_after].map(|time| {
                SystemTime::UNIX_EPOCH
                    + Duration::from_secs(time.timestamp().try_into().unwrap_or(0))
            });
        Some(Self { start, end })
    }

    pub fn time_left(self, now: SystemTime) -> Duration {
        self.end.duration_since(now).unwrap_or_default()
    }
}

#[derive(Debug)]
pub struct ServingCertificate {
    key: Arc<CertifiedKey>,
    pub validity: Validity,
}

impl ServingCertificate {
    pub fn from_pem(chain: &[u8], key: &[u8], now: SystemTime) -> Result<Self, CertificateError> {
        let identity = Self::from_pem_at_any_time(chain, key)?;
        if identity.validity.end <= now {
            Err(CertificateError::Expired(identity.validity.end))
        } else {
            Ok(identity)
        }
    }

    pub(super) fn from_pem_at_any_time(chain: &[u8], key: &[u8]) -> Result<Self, CertificateError> {
        let without_mark = |pem: &'_ [u8]| {
            pem.strip_prefix("\u{feff}".as_bytes())
                .unwrap_or(pem)
                .to_vec()
        };
        let chain = super::parse_certificates(&without_mark(chain));
        let validity = chain
            .first()
            .and_then(Validity::of)
            .ok_or(CertificateError::NoCertificate)?;
        let key = PrivateKeyDer::from_pem_slice(&without_mark(key))
            .map_err(|_| CertificateError::NoKey)?;
        let key = super::crypto_provider()
            .key_provider
            .load_private_key(key)
            .map_err(|_| CertificateError::NoKey)?;
        let key = CertifiedKey::new(chain, key);
        match key.keys_match() {
            Err(rustls::Error::InconsistentKeys(rustls::InconsistentKeys::KeyMismatch)) => {
                Err(CertificateError::Mismatch)
            }
            _ => Ok(Self {
                key: key.into(),
                validity,
            }),
        }
    }

    pub fn chain(&self) -> &[CertificateDer<'static>] {
        &self.key.cert
    }
}

/// The identity that new connections get.
#[derive(Debug, Default)]
pub struct CurrentCertificate(ArcSwapOption<ServingCertificate>);

impl CurrentCertificate {
    pub fn get(&self) -> Option<Arc<ServingCertificate>> {
        self.0.load_full()
    }

    pub fn set(&self, identity: ServingCertificate) {
        self.0.store(Some(identity.into()));
    }
}

impl ResolvesServerCert for CurrentCertificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.get().map(|identity| identity.key.clone())
    }
}
