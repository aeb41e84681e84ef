//! The guard's own certificate authority. Each replica issues its serving certificate from it, and the webhook
//! configurations trust it through their caBundle.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};

use super::serving::{CertificateError, ServingCertificate, Validity};

/// How far each certificate is backdated, since the API server's clock may be behind ours.
const CLOCK_SKEW: Duration = Duration::from_mins(5);

/// A self-signed CA certificate and its key, both in PEM.
#[derive(Clone)]
pub struct Authority {
    pub certificate: String,
    pub(super) key: String,
    pub validity: Validity,
}

impl Authority {
    pub fn generate(now: SystemTime, lifetime: Duration) -> Result<Self> {
        let mut params = certificate_params(&[], now, now + lifetime)?;
        // The name includes the time, to distinguish the two CAs that are trusted during a rotation.
        let name = format!("gitops-guard CA {}", humantime::format_rfc3339_millis(now));
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];

        let key = KeyPair::generate()?;
        let certificate = params.self_signed(&key)?;
        Ok(Self::from_pem(certificate.pem(), key.serialize_pem())?)
    }

    /// Reads a CA. An expired one is accepted, so that the rotation can read and replace it.
    pub fn from_pem(certificate: String, key: String) -> Result<Self, CertificateError> {
        let parsed =
            ServingCertificate::from_pem_even_if_expired(certificate.as_bytes(), key.as_bytes())?;
        Ok(Self {
            certificate,
            key,
            validity: parsed.validity,
        })
    }

    /// Issues a serving certificate for DNS names and IP addresses. It does not outlast the CA, and its key exists
    /// only in memory.
    pub fn issue(
        &self,
        names: &[String],
        now: SystemTime,
        lifetime: Duration,
    ) -> Result<ServingCertificate> {
        let end = self.validity.end.min(now + lifetime);
        let mut params = certificate_params(names, now, end)?;
        params
            .distinguished_name
            .push(DnType::CommonName, "gitops-guard");
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;

        let ca_key = KeyPair::from_pem(&self.key)?;
        let issuer = Issuer::from_ca_cert_pem(&self.certificate, ca_key)?;
        let key = KeyPair::generate()?;
        let certificate_pem = params.signed_by(&key, &issuer)?.pem();
        let key_pem = key.serialize_pem();
        Ok(ServingCertificate::from_pem(
            certificate_pem.as_bytes(),
            key_pem.as_bytes(),
            now,
        )?)
    }
}

fn certificate_params(
    names: &[String],
    now: SystemTime,
    end: SystemTime,
) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(names)?;
    params.not_before = (now - CLOCK_SKEW).into();
    params.not_after = end.into();
    Ok(params)
}
