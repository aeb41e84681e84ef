//! A certificate authority of our own.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};

use super::{CertificateError, ServingCertificate, Validity};

/// The API server's clock may be behind ours.
const CLOCK_SKEW: Duration = Duration::from_mins(5);

#[derive(Clone)]
pub struct Authority {
    pub certificate: String,
    pub(super) key: String,
    pub validity: Validity,
}

impl Authority {
    pub fn generate(now: SystemTime, lifetime: Duration) -> Result<Self> {
        let mut params = params(&[], now, now + lifetime)?;
        let name = format!("gitops-guard CA {}", humantime::format_rfc3339_millis(now));
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let key = KeyPair::generate()?;
        Ok(Self::from_pem(
            params.self_signed(&key)?.pem(),
            key.serialize_pem(),
        )?)
    }

    pub fn from_pem(certificate: String, key: String) -> Result<Self, CertificateError> {
        let validity =
            ServingCertificate::from_pem_at_any_time(certificate.as_bytes(), key.as_bytes())?
                .validity;
        Ok(Self {
            certificate,
            key,
            validity,
        })
    }

    /// A serving certificate for DNS names and IP addresses. Its key exists only in memory.
    pub fn issue(
        &self,
        names: &[String],
        now: SystemTime,
        lifetime: Duration,
    ) -> Result<ServingCertificate> {
        let mut params = params(names, now, self.validity.end.min(now + lifetime))?;
        params
            .distinguished_name
            .push(DnType::CommonName, "gitops-guard");
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let issuer = Issuer::from_ca_cert_pem(&self.certificate, KeyPair::from_pem(&self.key)?)?;
        let key = KeyPair::generate()?;
        let certificate = params.signed_by(&key, &issuer)?;
        Ok(ServingCertificate::from_pem(
            certificate.pem().as_bytes(),
            key.serialize_pem().as_bytes(),
            now,
        )?)
    }
}

fn params(names: &[String], now: SystemTime, end: SystemTime) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(names)?;
    params.not_before = (now - CLOCK_SKEW).into();
    params.not_after = end.into();
    Ok(params)
}
