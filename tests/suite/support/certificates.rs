use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

pub fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::aws_lc_rs::default_provider().into()
}

pub fn client_trusting(pem: &[u8]) -> ureq::Agent {
    let roots = RootCerts::new_with_certs(&[Certificate::from_pem(pem).unwrap()]);
    let tls = TlsConfig::builder()
        .root_certs(roots)
        .unversioned_rustls_crypto_provider(provider())
        .build();
    let config = ureq::Agent::config_builder()
        .tls_config(tls)
        .proxy(None)
        .http_status_as_error(false);
    config
        .timeout_global(Some(Duration::from_mins(1)))
        .build()
        .into()
}

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new() -> Self {
        let mut params = CertificateParams::default();
        params
            .distinguished_name
            .push(DnType::CommonName, format!("test CA {}", fastrand::u64(..)));
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// Writes `tls.crt`, `tls.key` and `ca.crt`, and returns the first two.
    pub fn issue(&self, folder: &Path, name: &str) -> [PathBuf; 2] {
        self.issue_until(folder, name, SystemTime::now() + Duration::from_hours(48))
    }

    pub fn issue_until(&self, folder: &Path, name: &str, end: SystemTime) -> [PathBuf; 2] {
        let (mut params, key) = (
            CertificateParams::new([name.to_owned()]).unwrap(),
            KeyPair::generate().unwrap(),
        );
        params.not_after = end.into();
        let files = ["tls.crt", "tls.key"].map(|file| folder.join(file));
        std::fs::create_dir_all(folder).unwrap();
        std::fs::write(&files[0], params.signed_by(&key, &self.0).unwrap().pem()).unwrap();
        std::fs::write(&files[1], key.serialize_pem()).unwrap();
        std::fs::write(folder.join("ca.crt"), self.pem()).unwrap();
        files
    }

    /// An HTTP client that trusts this CA alone.
    pub fn client(&self) -> ureq::Agent {
        client_trusting(self.pem().as_bytes())
    }

    pub fn tls_client(&self) -> rustls::ClientConfig {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        rustls::ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth()
    }
}
