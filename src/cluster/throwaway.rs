//! A private etcd and kube-apiserver, to which `check --rehearse` applies the changed manifests. They hold the
//! repository's Secrets, so no other user of the machine is allowed to read from them.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use kube::{Client, Config};
use serde_json::Value;
use tempfile::TempDir;

use super::connect::Cluster;
use super::error::ApiError;
use super::request::with_timeout;
use super::resource::Address;
use super::tether::TetheredProgram;
use super::untyped::WriteMode;
use super::writes::WriteOptions;
use crate::pki;

const START_TIMEOUT: Duration = Duration::from_mins(2);
const READINESS_INTERVAL: Duration = Duration::from_millis(40);

/// etcd listens on sockets in the private folder. It wants their names to look like a host and a port.
const ETCD_FLAGS: &[&str] = &[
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

const API_SERVER_FLAGS: &[&str] = &[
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
    // These flags are as permissive as possible, so that a manifest that is valid on some cluster is accepted here.
    "--allow-privileged",
    "--runtime-config=api/all=true",
    "--service-node-port-range=1-65535",
    // These admission plugins call webhooks, or depend on objects that only the user's cluster has.
    "--disable-admission-plugins=MutatingAdmissionWebhook,ValidatingAdmissionWebhook,ValidatingAdmissionPolicy,\
     ServiceAccount,Priority,RuntimeClass,LimitRanger,ResourceQuota,PersistentVolumeClaimResize,DefaultStorageClass,\
     DefaultIngressClass,StorageObjectInUseProtection",
];

/// A running etcd and API server. The fields are dropped in this order, so the API server stops before its etcd, and
/// both stop before their folder is removed.
pub struct ThrowawayCluster {
    pub cluster: Cluster,
    api_server: TetheredProgram,
    etcd: TetheredProgram,
    _folder: TempDir,
}

/// What a client needs in order to trust the API server, and to be its administrator.
struct Credentials {
    certificate: Vec<u8>,
    token: String,
}

impl ThrowawayCluster {
    /// Starts both programs and returns without waiting, so that other work can go on while they start.
    pub fn start() -> Result<Self> {
        let api_server_path = find_program("kube-apiserver")?;
        let etcd_path = find_program("etcd")?;
        let folder = private_folder()?;

        // Older versions of etcd refuse to start on arm64 without this variable.
        let etcd_variables = [("ETCD_UNSUPPORTED_ARCH", "arm64")];
        let etcd = TetheredProgram::start(&etcd_path, folder.path(), ETCD_FLAGS, &etcd_variables)?;

        let credentials = write_credentials(folder.path())?;
        let address = free_loopback_address()?;
        let port_flag = format!("--secure-port={}", address.port());
        let mut flags = API_SERVER_FLAGS.to_vec();
        flags.push(&port_flag);
        let api_server = TetheredProgram::start(&api_server_path, folder.path(), &flags, &[])?;

        Ok(Self {
            cluster: connect(address, credentials)?,
            api_server,
            etcd,
            _folder: folder,
        })
    }

    /// Waits until the API server is ready.
    pub async fn ready(&mut self) -> Result<()> {
        let started = Instant::now();
        loop {
            let request = hyper::Request::get("/readyz").body(Vec::new())?;
            if with_timeout(self.cluster.client.request_text(request))
                .await
                .is_ok()
            {
                return Ok(());
            }
            // etcd is checked first. If it exits, the API server exits too, and only etcd's log has the cause.
            if let Some(line) = self.etcd.last_log_line_if_ended() {
                bail!("etcd ended before the rehearsal began: {line}");
            }
            if let Some(line) = self.api_server.last_log_line_if_ended() {
                bail!("kube-apiserver ended before the rehearsal began: {line}");
            }
            ensure!(
                started.elapsed() < START_TIMEOUT,
                "kube-apiserver was not ready for the rehearsal in two minutes"
            );
            tokio::time::sleep(READINESS_INTERVAL).await;
        }
    }

    /// Like [`Cluster::dry_run`], but really stores the object. The method is on this type so that `check` cannot make
    /// a real write to the user's cluster.
    pub async fn store(
        &self,
        object: Address<'_>,
        body: &Value,
        options: WriteOptions<'_>,
    ) -> Result<Result<Value, ApiError>> {
        self.cluster
            .write(object, body, options, WriteMode::Real)
            .await
    }
}

/// Finds a program as controller-runtime's tests do: in `KUBEBUILDER_ASSETS`, or else on the PATH.
fn find_program(name: &str) -> Result<PathBuf> {
    let mut folders = Vec::new();
    if let Some(assets) = std::env::var_os("KUBEBUILDER_ASSETS")
        && !assets.is_empty()
    {
        folders.push(PathBuf::from(assets));
    }
    if let Some(path) = std::env::var_os("PATH") {
        // Relative entries, such as `.` or an empty one, are skipped. They resolve against the working directory,
        // which holds the pull request, and no program from there may be run.
        folders.extend(std::env::split_paths(&path).filter(|folder| folder.is_absolute()));
    }

    let mut candidates = folders.iter().map(|folder| folder.join(name));
    let Some(program) = candidates.find(|file| file.is_file()) else {
        bail!(
            "--rehearse needs {name}, in KUBEBUILDER_ASSETS or on the PATH. `setup-envtest use -p path`, from \
             sigs.k8s.io/controller-runtime, downloads it and prints its folder; the image for check has it too"
        );
    };
    Ok(std::path::absolute(program)?)
}

fn private_folder() -> Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    Ok(builder.prefix("gitops-guard-").tempdir()?)
}

/// Makes a certificate and a token, and writes the files that `API_SERVER_FLAGS` name.
fn write_credentials(folder: &Path) -> Result<Credentials> {
    let serving = rcgen::generate_simple_self_signed([Ipv4Addr::LOCALHOST.to_string()])?;
    fs::write(folder.join("tls.crt"), serving.cert.pem())?;
    fs::write(folder.join("tls.key"), serving.signing_key.serialize_pem())?;

    let mut random_bytes = [0; 24];
    pki::crypto_provider()
        .secure_random
        .fill(&mut random_bytes)
        .map_err(|_| anyhow!("cannot get random bytes"))?;
    let token = BASE64_URL_SAFE_NO_PAD.encode(random_bytes);
    fs::write(
        folder.join("tokens.csv"),
        format!("{token},gitops-guard,1,system:masters"),
    )?;

    Ok(Credentials {
        certificate: serving.cert.der().to_vec(),
        token,
    })
}

fn free_loopback_address() -> Result<SocketAddr> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    Ok(listener.local_addr()?)
}

fn connect(address: SocketAddr, credentials: Credentials) -> Result<Cluster> {
    let mut config = Config::new(format!("https://{address}").parse()?);
    config.root_cert = Some(vec![credentials.certificate]);
    config.auth_info.token = Some(credentials.token.into());
    config.default_retry = false;
    Ok(Cluster {
        client: Client::try_from(config)?,
    })
}
