//! Where the serving certificate comes from.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rustls::ServerConfig;
use rustls::server::WebPkiClientVerifier;

use super::development;
use super::reload::{self, Snapshot};
use super::tasks::Supervisor;
use crate::cluster::{Cluster, SelfManaged, Trust, TrustSource};
use crate::metrics::{Metrics, Task};
use crate::pki::{self, Served};

pub struct Certificates {
    pub source: CertificateSource,
    /// The name of the webhook configurations whose caBundle is checked, and set if the CA is known.
    pub webhook_configuration: Option<String>,
    pub client_ca: Option<PathBuf>,
}

pub enum CertificateSource {
    Files {
        certificate: PathBuf,
        key: PathBuf,
        authority: Option<PathBuf>,
    },
    SelfManaged(SelfManaged),
    Development {
        names: Vec<String>,
        folder: Option<PathBuf>,
    },
}

impl Certificates {
    /// Gets the first certificate if it can be had at once, and starts the tasks that keep it current.
    pub(super) fn start(
        self,
        listen: SocketAddr,
        cluster: Option<&Cluster>,
        metrics: &Arc<Metrics>,
        tasks: &Supervisor,
    ) -> Result<(ServerConfig, Arc<Served>)> {
        let served = Arc::new(Served::default());
        let tls = self.tls(served.clone())?;
        let source = match self.source {
            CertificateSource::Files {
                certificate,
                key,
                authority,
            } => {
                let mut files = Snapshot::of(vec![certificate.clone(), key.clone()]);
                served.set(reload::load_identity(&certificate, &key)?);
                let (served, metrics) = (served.clone(), metrics.clone());
                tasks.keep_running(Task::CertificateReload, move || {
                    reload::follow_identity(files.take(), served.clone(), metrics.clone())
                });
                authority.map_or(TrustSource::External, TrustSource::File)
            }
            CertificateSource::SelfManaged(own) => {
                ensure!(
                    own.overlap * 6 <= own.ca_lifetime,
                    "--ca-lifetime must be at least six times --ca-overlap"
                );
                TrustSource::SelfManaged(own)
            }
            CertificateSource::Development { names, folder } => {
                development::issue(listen, &names, folder.as_deref(), &served)?;
                TrustSource::External
            }
        };
        if matches!(source, TrustSource::SelfManaged(_)) || self.webhook_configuration.is_some() {
            let needed = "--ca-secret and --webhook-configuration need a cluster; run in a pod or pass --kubeconfig";
            let (cluster, configuration) =
                (cluster.context(needed)?.clone(), self.webhook_configuration);
            let trust = Trust {
                cluster,
                source,
                configuration,
                served: served.clone(),
                metrics: metrics.clone(),
            };
            let trust = Arc::new(trust);
            tasks.keep_running(Task::Trust, move || trust.clone().maintain());
        }
        Ok((tls, served))
    }

    fn tls(&self, served: Arc<Served>) -> Result<ServerConfig> {
        let verifier = match &self.client_ca {
            None => WebPkiClientVerifier::no_client_auth(),
            Some(path) => {
                let flag = format!("--client-ca {}", path.display());
                let roots = pki::roots(
                    &std::fs::read(path).with_context(|| format!("cannot read {flag}"))?,
                );
                let verifier =
                    WebPkiClientVerifier::builder_with_provider(roots.into(), pki::provider())
                        .build();
                verifier.with_context(|| format!("{flag} holds no CA certificate"))?
            }
        };
        let builder = ServerConfig::builder_with_provider(pki::provider())
            .with_safe_default_protocol_versions()?;
        let mut tls = builder
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(served);
        tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(tls)
    }
}
