//! The flags that say where the serving certificate comes from.

use std::io::Write;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::ServerConfig;
use rustls::server::WebPkiClientVerifier;

use crate::cluster::{Cluster, SecretName, SelfManaged, Trust, TrustSource};
use crate::metrics::Metrics;
use crate::pki::{self, Authority, Served};
use crate::server::reload::{self, Snapshot};

const DEVELOPMENT_LIFETIME: Duration = Duration::from_hours(30 * 24);

#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// The serving certificate and its chain, in PEM; reloaded when it changes
    #[arg(long, env = "GITOPS_GUARD_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, env = "GITOPS_GUARD_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Its CA, to inject as the caBundle
    #[arg(long, env = "GITOPS_GUARD_TLS_CA", value_name = "FILE", requires_all = ["tls_cert", "webhook_configuration"])]
    tls_ca: Option<PathBuf>,
    /// Keep a CA in this Secret, and issue the serving certificate from it
    #[arg(
        long,
        env = "GITOPS_GUARD_CA_SECRET",
        value_name = "NAMESPACE/NAME",
        conflicts_with = "tls_cert",
        requires = "tls_name"
    )]
    ca_secret: Option<SecretName>,
    /// A DNS name or IP address for the certificates that the guard issues
    #[arg(long, env = "GITOPS_GUARD_TLS_NAME", value_name = "NAME", value_delimiter = ',')]
    tls_name: Vec<String>,
    /// How long a new CA is valid; it is replaced when a third is left
    #[arg(long, env = "GITOPS_GUARD_CA_LIFETIME", value_name = "TIME", default_value = "365d", value_parser = period)]
    ca_lifetime: Duration,
    /// How long two CAs are trusted before the switch, and again after it
    #[arg(long, env = "GITOPS_GUARD_CA_OVERLAP", value_name = "TIME", default_value = "10m", value_parser = period)]
    ca_overlap: Duration,
    /// How long an issued certificate is valid; it is replaced when half is left
    #[arg(long, env = "GITOPS_GUARD_LEAF_LIFETIME", value_name = "TIME", default_value = "24h", value_parser = period)]
    leaf_lifetime: Duration,
    /// The name of the webhook configurations whose caBundle to check, and to set if the CA is known
    #[arg(long, env = "GITOPS_GUARD_WEBHOOK_CONFIGURATION", value_name = "NAME")]
    webhook_configuration: Option<String>,
    /// Serve only clients with a certificate from this CA
    #[arg(long, env = "GITOPS_GUARD_CLIENT_CA", value_name = "FILE")]
    client_ca: Option<PathBuf>,
    /// Where to write ca.crt and webhooks.yaml for a development certificate
    #[arg(long, env = "GITOPS_GUARD_DEV_CERT_DIR", value_name = "DIR", conflicts_with_all = ["tls_cert", "ca_secret"])]
    dev_cert_dir: Option<PathBuf>,
}

fn period(text: &str) -> Result<Duration> {
    let period = humantime::parse_duration(text)?;
    let allowed = Duration::from_secs(2)..=Duration::from_hours(100 * 366 * 24);
    ensure!(allowed.contains(&period), "expected between 2 seconds and 100 years");
    Ok(period)
}

impl Arguments {
    /// Gets the first certificate if it can be had at once, and starts the tasks that keep it current.
    pub fn start(
        &self,
        listen: SocketAddr,
        cluster: Option<&Cluster>,
        metrics: &Arc<Metrics>,
    ) -> Result<(ServerConfig, Arc<Served>)> {
        let served = Arc::new(Served::default());
        let tls = self.tls(served.clone())?;
        if let (Some(certificate), Some(key)) = (&self.tls_cert, &self.tls_key) {
            let files = Snapshot::of(vec![certificate.clone(), key.clone()]);
            served.set(reload::load_identity(certificate, key)?);
            tokio::spawn(reload::follow_identity(files, served.clone(), metrics.clone()));
        } else if self.ca_secret.is_none() {
            self.issue_for_development(listen, &served)?;
        }
        if self.ca_secret.is_some() || self.webhook_configuration.is_some() {
            let needed = "--ca-secret and --webhook-configuration need a cluster; run in a pod or pass --kubeconfig";
            let (cluster, configuration) = (cluster.context(needed)?.clone(), self.webhook_configuration.clone());
            let source = self.trust_source()?;
            tokio::spawn(
                Trust { cluster, source, configuration, served: served.clone(), metrics: metrics.clone() }.maintain(),
            );
        }
        Ok((tls, served))
    }

    fn tls(&self, served: Arc<Served>) -> Result<ServerConfig> {
        let verifier = match &self.client_ca {
            None => WebPkiClientVerifier::no_client_auth(),
            Some(path) => {
                let flag = format!("--client-ca {}", path.display());
                let roots = pki::roots(&std::fs::read(path).with_context(|| format!("cannot read {flag}"))?);
                let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), pki::provider()).build();
                verifier.with_context(|| format!("{flag} holds no CA certificate"))?
            }
        };
        let builder = ServerConfig::builder_with_provider(pki::provider()).with_safe_default_protocol_versions()?;
        let mut tls = builder.with_client_cert_verifier(verifier).with_cert_resolver(served);
        tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(tls)
    }

    fn trust_source(&self) -> Result<TrustSource> {
        let Some(secret) = self.ca_secret.clone() else {
            return Ok(self.tls_ca.clone().map_or(TrustSource::External, TrustSource::File));
        };
        let Self { ca_lifetime, leaf_lifetime, ca_overlap: overlap, .. } = *self;
        ensure!(overlap * 6 <= ca_lifetime, "--ca-lifetime must be at least six times --ca-overlap");
        Ok(TrustSource::SelfManaged(SelfManaged {
            secret,
            names: self.tls_name.clone(),
            ca_lifetime,
            leaf_lifetime,
            overlap,
        }))
    }

    fn issue_for_development(&self, listen: SocketAddr, served: &Served) -> Result<()> {
        let reachable =
            if listen.ip().is_unspecified() { SocketAddr::from(([127, 0, 0, 1], listen.port())) } else { listen };
        let names = [&self.tls_name[..], &["localhost".to_owned(), reachable.ip().to_string()]].concat();
        let authority = Authority::generate(SystemTime::now(), DEVELOPMENT_LIFETIME)?;
        served.set(authority.issue(&names, SystemTime::now(), DEVELOPMENT_LIFETIME).context("cannot use --tls-name")?);

        let registration = registration(reachable, &authority.certificate);
        let intro = "# Serving with a development certificate. To register with an API server on this machine,";
        let text = if let Some(folder) = &self.dev_cert_dir {
            std::fs::create_dir_all(folder)
                .and_then(|()| std::fs::write(folder.join("ca.crt"), &authority.certificate))
                .and_then(|()| std::fs::write(folder.join("webhooks.yaml"), registration))
                .with_context(|| format!("cannot write to --dev-cert-dir {}", folder.display()))?;
            format!("{intro} run\n#   kubectl apply -f {}\n", folder.join("webhooks.yaml").display())
        } else {
            format!("{intro}\n# pass this to `kubectl apply -f -`:\n{registration}")
        };
        // A closed standard output is no reason not to serve.
        let _ = std::io::stdout().write_all(text.as_bytes());
        Ok(())
    }
}

fn registration(address: SocketAddr, authority: &str) -> String {
    let bundle = BASE64_STANDARD.encode(authority);
    let configuration = |(kind, route)| {
        format!(
            r#"---
apiVersion: admissionregistration.k8s.io/v1
kind: {kind}WebhookConfiguration
metadata: {{name: zz-gitops-guard}}
webhooks:
  - name: {route}.gitops-guard.io
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: 3
    rules: [{{operations: [CREATE, UPDATE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"]}}]
    clientConfig:
      url: https://{address}/{route}
      caBundle: {bundle}
"#
        )
    };
    [("Mutating", "mutate"), ("Validating", "validate")].map(configuration).concat()
}
