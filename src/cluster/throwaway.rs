//! An etcd and a kube-apiserver of this process's own, which no other user of the machine can read.

use std::net::{Ipv4Addr, TcpListener};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use kube::{Client, Config};
use serde_json::Value;

use super::connect::Cluster;
use super::error::ApiError;
use super::request::with_timeout;
use super::resource::Address;
use super::tether::{Tethered, find};
use super::untyped::WriteMode;
use super::writes::WriteOptions;

const PATIENCE: Duration = Duration::from_mins(2);

/// Its addresses are sockets in the private folder. etcd wants their names to look like a host and a port.
const ETCD: &[&str] = &[
    "--data-dir=data",
    "--unsafe-no-fsync",
    "--listen-client-urls=unix://client:0",
    "--advertise-client-urls=unix://client:0",
    "--listen-peer-urls=unix://peer:0",
    "--initial-advertise-peer-urls=unix://peer:0",
    "--initial-cluster=default=unix://peer:0",
    "--heartbeat-interval=10",
    "--election-timeout=100",
];

const API_SERVER: &[&str] = &[
    "--etcd-servers=unix://client:0",
    "--bind-address=127.0.0.1",
    "--advertise-address=127.0.0.1",
    "--endpoint-reconciler-type=none",
    "--tls-cert-file=tls.crt",
    "--tls-private-key-file=tls.key",
    "--token-auth-file=tokens.csv",
    "--anonymous-auth=false",
    "--service-account-issuer=https://localhost",
    "--service-account-key-file=tls.crt",
    "--service-account-signing-key-file=tls.key",
    "--service-cluster-ip-range=127.96.0.0/16",
    "--enable-garbage-collector=false",
    "--enable-priority-and-fairness=false",
    "--watch-cache=false",
    "--profiling=false",
    // Whatever some cluster allows must pass.
    "--allow-privileged",
    "--runtime-config=api/all=true",
    "--service-node-port-range=1-65535",
    // These call out, or go by objects that only the user's cluster has.
    "--disable-admission-plugins=MutatingAdmissionWebhook,ValidatingAdmissionWebhook,ValidatingAdmissionPolicy,\
     ServiceAccount,Priority,RuntimeClass,LimitRanger,ResourceQuota,PersistentVolumeClaimResize,DefaultStorageClass,\
     DefaultIngressClass,StorageObjectInUseProtection",
];

pub struct ThrowawayCluster {
    pub cluster: Cluster,
    programs: [(&'static str, Tethered); 2],
    _folder: tempfile::TempDir,
}

impl ThrowawayCluster {
    /// Returns at once, so that other work can go on while the programs start.
    pub fn start() -> Result<Self> {
        let [etcd, api_server] = ["etcd", "kube-apiserver"].map(|name| {
            find(name).with_context(|| {
                format!(
                    "--rehearse needs {name}, in KUBEBUILDER_ASSETS or on the PATH. `setup-envtest use -p path`, from \
                     sigs.k8s.io/controller-runtime, downloads it and prints its folder; the image for check has it too"
                )
            })
        });
        let (api_server, etcd) = (api_server?, etcd?);
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = builder.prefix("gitops-guard-").tempdir()?;
        let etcd = Tethered::start(
            &etcd,
            folder.path(),
            ETCD,
            &[("ETCD_UNSUPPORTED_ARCH", "arm64")],
        )?;

        let serving = rcgen::generate_simple_self_signed([Ipv4Addr::LOCALHOST.to_string()])?;
        let mut token = [0; 24];
        crate::pki::provider()
            .secure_random
            .fill(&mut token)
            .ok()
            .context("cannot get random bytes")?;
        let token = BASE64_URL_SAFE_NO_PAD.encode(token);
        std::fs::write(folder.path().join("tls.crt"), serving.cert.pem())?;
        std::fs::write(
            folder.path().join("tls.key"),
            serving.signing_key.serialize_pem(),
        )?;
        std::fs::write(
            folder.path().join("tokens.csv"),
            format!("{token},gitops-guard,1,system:masters"),
        )?;
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let port = format!("--secure-port={}", address.port());
        let api_server = Tethered::start(
            &api_server,
            folder.path(),
            &[API_SERVER, &[&port]].concat(),
            &[],
        )?;

        let mut config = Config::new(format!("https://{address}").parse()?);
        (config.root_cert, config.default_retry) = (Some(vec![serving.cert.der().to_vec()]), false);
        config.auth_info.token = Some(token.into());
        let cluster = Cluster {
            client: Client::try_from(config)?,
        };
        Ok(Self {
            cluster,
            programs: [("kube-apiserver", api_server), ("etcd", etcd)],
            _folder: folder,
        })
    }

    pub async fn ready(&mut self) -> Result<()> {
        let started = Instant::now();
        while with_timeout(
            self.cluster
                .client
                .request_text(hyper::Request::get("/readyz").body(Vec::new())?),
        )
        .await
        .is_err()
        {
            for (name, program) in self.programs.iter_mut().rev() {
                if let Some(words) = program.last_words() {
                    bail!("{name} ended before the rehearsal began: {words}");
                }
            }
            ensure!(
                started.elapsed() < PATIENCE,
                "kube-apiserver was not ready for the rehearsal in two minutes"
            );
            tokio::time::sleep(Duration::from_millis(40)).await;
        }
        Ok(())
    }

    /// Any other cluster takes only dry runs.
    pub async fn store(
        &self,
        object: Address<'_>,
        body: &Value,
        sending: WriteOptions<'_>,
    ) -> Result<Result<Value, ApiError>> {
        self.cluster
            .write(object, body, sending, WriteMode::Real)
            .await
    }
}
