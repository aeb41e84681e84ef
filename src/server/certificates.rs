//! Gets the serving certificate from the source that the flags name, and keeps it current. The `start` module calls
//! this once.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rustls::ServerConfig;
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;

use super::development;
use super::reload::{self, CertificateFiles};
use super::secrets::TrustedCallers;
use super::tasks::Supervisor;
use crate::cluster::{Cluster, SecretPath, SelfManaged, Trust, TrustSource};
use crate::metrics::{Metrics, Task};
use crate::pki::{self, CurrentCertificate};

pub struct Certificates {
    pub source: CertificateSource,
    /// The name of the webhook configurations whose caBundle is checked, and set if the CA is known.
    pub webhook_configuration: Option<String>,
    /// If this is given, only clients with a certificate from this CA are served.
    pub client_ca: Option<PathBuf>,
}

pub enum CertificateSource {
    /// Files that someone else renews, such as cert-manager.
    Files {
        certificate: PathBuf,
        key: PathBuf,
        authority: Option<PathBuf>,
    },
    /// A CA that the guard keeps in a Secret, and rotates.
    SelfManaged(SelfManaged),
    /// A throwaway CA, whose certificate is printed or written to `folder`.
    Development {
        names: Vec<String>,
        folder: Option<PathBuf>,
    },
}

impl Certificates {
    /// The TLS settings of the webhook's port. Each handshake uses the certificate that `current` holds at the time.
    pub(super) fn tls_config(&self, current: Arc<CurrentCertificate>) -> Result<ServerConfig> {
        let client_verifier = match &self.client_ca {
            Some(path) => client_verifier(path)?,
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let mut tls = ServerConfig::builder_with_provider(pki::crypto_provider())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(client_verifier)
            .with_cert_resolver(current);
        tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(tls)
    }

    /// Puts the first certificate in `current` if it is available at once, and starts the tasks that renew it and that
    /// maintain the caBundle. Returns how the API server can be told from other callers.
    pub(super) fn start(
        self,
        current: &Arc<CurrentCertificate>,
        listen: SocketAddr,
        cluster: Option<&Cluster>,
        metrics: &Arc<Metrics>,
        tasks: &Supervisor,
    ) -> Result<TrustedCallers> {
        let callers = self.trusted_callers();
        let trust_source = match self.source {
            CertificateSource::Files {
                certificate,
                key,
                authority,
            } => {
                let files = CertificateFiles::watch(certificate, key);
                serve_from_files(files, current.clone(), metrics.clone(), tasks)?;
                authority.map_or(TrustSource::External, TrustSource::File)
            }
            CertificateSource::SelfManaged(settings) => {
                // A rotation begins when a third of the CA's lifetime is left, and takes two overlaps.
                ensure!(
                    settings.overlap * 6 <= settings.ca_lifetime,
                    "--ca-lifetime must be at least six times --ca-overlap"
                );
                TrustSource::SelfManaged(settings)
            }
            CertificateSource::Development { names, folder } => {
                development::issue(listen, &names, folder.as_deref(), current)?;
                TrustSource::External
            }
        };

        let manages_ca = matches!(trust_source, TrustSource::SelfManaged(_));
        if !manages_ca && self.webhook_configuration.is_none() {
            return Ok(callers);
        }
        let cluster = cluster.context(
            "--ca-secret and --webhook-configuration need a cluster; run in a pod or pass --kubeconfig",
        )?;
        let secret_path = match &callers {
            TrustedCallers::AtSecretPath(path) => Some(path.clone()),
            TrustedCallers::AtValidate | TrustedCallers::WithClientCertificate => None,
        };
        let trust = Arc::new(Trust {
            cluster: cluster.clone(),
            source: trust_source,
            configuration: self.webhook_configuration,
            secret_path,
            served: current.clone(),
            metrics: metrics.clone(),
        });
        tasks.keep_running(Task::Trust, move || trust.clone().maintain());
        Ok(callers)
    }

    fn trusted_callers(&self) -> TrustedCallers {
        if self.webhook_configuration.is_none() {
            TrustedCallers::AtValidate
        } else if self.client_ca.is_some() {
            TrustedCallers::WithClientCertificate
        } else {
            TrustedCallers::AtSecretPath(Arc::new(SecretPath::default()))
        }
    }
}

fn serve_from_files(
    mut files: CertificateFiles,
    current: Arc<CurrentCertificate>,
    metrics: Arc<Metrics>,
    tasks: &Supervisor,
) -> Result<()> {
    current.set(files.load()?);
    tasks.keep_running(Task::CertificateReload, move || {
        reload::follow_certificate(files.take(), current.clone(), metrics.clone())
    });
    Ok(())
}

fn client_verifier(client_ca: &Path) -> Result<Arc<dyn ClientCertVerifier>> {
    let flag = format!("--client-ca {}", client_ca.display());
    let pem = std::fs::read(client_ca).with_context(|| format!("cannot read {flag}"))?;
    let roots = Arc::new(pki::root_store(&pem));
    WebPkiClientVerifier::builder_with_provider(roots, pki::crypto_provider())
        .build()
        .with_context(|| format!("{flag} holds no CA certificate"))
}
