//! The pods that the guard's Service selects, and the status that they report. `doctor` runs outside the cluster's
//! network, so it reaches their admin port by a port-forward.

use std::fmt;

use anyhow::{Context, Result, anyhow};
use http_body_util::{BodyExt, Empty, Limited};
use hyper::StatusCode;
use hyper::body::Bytes;
use hyper_util::rt::TokioIo;
use k8s_openapi::api::admissionregistration::v1::ServiceReference;
use k8s_openapi::api::core::v1::{Container, ContainerStatus, Pod, PodStatus, Service};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite};

use super::connect::Cluster;
use super::error::from_kube;
use super::request::{SHORT_TIMEOUT, with_timeout};

const READINESS_PATH: &str = "/readyz";
const POLICY_PATH: &str = "/policy";
const MAX_ANSWER_BYTES: usize = 4 * 1024;

pub struct Replica {
    namespace: String,
    name: String,
    /// The user name of its service account.
    pub user: String,
    /// A pod that is being deleted may still serve.
    pub is_terminating: bool,
    /// Why it is not running, such as `Pending` or `ErrImagePull`, or `None` if it runs.
    pub waiting_reason: Option<String>,
    admin_port: Option<u16>,
}

/// What a replica answers at `/readyz`.
pub enum Readiness {
    Ready,
    /// Carries the reason that the replica gave.
    Unready(String),
}

/// What a replica answers at `/policy`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Enforcement {
    /// The digest of the configuration in force.
    pub digest: String,
    /// Whether the file holds another configuration, which the replica has rejected.
    pub has_rejected_file: bool,
    /// The kinds that the replica cannot watch.
    pub unseen: Vec<String>,
    /// How many writes the replica has seen from GitOps tools whose deletes the policy does not apply to.
    pub uncovered_writes: u64,
}

struct HttpAnswer {
    status: StatusCode,
    body: String,
}

impl Replica {
    fn from_pod(pod: Pod) -> Self {
        let namespace = pod.namespace().unwrap_or_default();
        let name = pod.name_any();
        let spec = pod.spec.unwrap_or_default();
        let account = spec.service_account_name.as_deref().unwrap_or("default");
        Self {
            user: format!("system:serviceaccount:{namespace}:{account}"),
            namespace,
            name,
            is_terminating: pod.metadata.deletion_timestamp.is_some(),
            waiting_reason: pod.status.and_then(waiting_reason),
            admin_port: spec.containers.iter().find_map(admin_port),
        }
    }
}

impl fmt::Display for Replica {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pod {}/{}", self.namespace, self.name)
    }
}

/// Why the pod is not running. A container's waiting reason is preferred, since it says more than the pod's phase.
fn waiting_reason(status: PodStatus) -> Option<String> {
    let reason_of = |container: ContainerStatus| container.state?.waiting?.reason;
    let mut containers = status.container_statuses.into_iter().flatten();
    let phase = status.phase.filter(|phase| phase != "Running");
    containers.find_map(reason_of).or(phase)
}

/// The admin port, taken from the container's readiness probe. `None` for a container that does not probe `/readyz`,
/// and so is not the guard's.
fn admin_port(container: &Container) -> Option<u16> {
    let probe = container.readiness_probe.as_ref()?.http_get.as_ref()?;
    if probe.path.as_deref() != Some(READINESS_PATH) {
        return None;
    }
    let number = match &probe.port {
        IntOrString::Int(number) => *number,
        IntOrString::String(name) => {
            let mut ports = container.ports.iter().flatten();
            ports
                .find(|port| port.name.as_ref() == Some(name))?
                .container_port
        }
    };
    number.try_into().ok()
}

impl Cluster {
    /// The pods that the Service selects, whether they are ready or not.
    pub async fn replicas(&self, service: &ServiceReference) -> Result<Vec<Replica>> {
        let services = Api::<Service>::namespaced(self.client.clone(), &service.namespace);
        let found = with_timeout(services.get_opt(&service.name)).await?;
        let Some(selector) = found.and_then(|found| found.spec?.selector) else {
            return Ok(Vec::new());
        };
        let params = ListParams::default().labels_from(&selector.into_iter().collect());
        let pods = Api::<Pod>::namespaced(self.client.clone(), &service.namespace);
        let selected = with_timeout(pods.list(&params)).await?;
        Ok(selected.into_iter().map(Replica::from_pod).collect())
    }

    pub async fn readiness(&self, replica: &Replica) -> Result<Readiness> {
        let answer = self.ask(replica, READINESS_PATH).await?;
        if answer.status.is_success() {
            Ok(Readiness::Ready)
        } else {
            Ok(Readiness::Unready(answer.body.trim().to_owned()))
        }
    }

    pub async fn enforcement(&self, replica: &Replica) -> Result<Enforcement> {
        let answer = self.ask(replica, POLICY_PATH).await?;
        serde_json::from_str(&answer.body).context("its answer cannot be read")
    }

    async fn ask(&self, replica: &Replica, path: &str) -> Result<HttpAnswer> {
        tokio::time::timeout(SHORT_TIMEOUT, self.get_by_port_forward(replica, path))
            .await
            .context("the port-forward timed out")?
    }

    async fn get_by_port_forward(&self, replica: &Replica, path: &str) -> Result<HttpAnswer> {
        let port = replica
            .admin_port
            .context("it has no readiness probe on /readyz")?;
        let pods = Api::<Pod>::namespaced(self.client.clone(), &replica.namespace);
        let mut forward = pods
            .portforward(&replica.name, &[port])
            .await
            .map_err(from_kube)?;
        let stream = forward.take_stream(port).context("no port is open")?;
        let kubelet_error = forward.take_error(port).context("no port is open")?;
        // The kubelet's error takes priority. If the pod refuses the connection, the stream just ends, and only that
        // error says why.
        tokio::select! {
            biased;
            Some(error) = kubelet_error => Err(anyhow!(error)),
            answer = http_get(stream, path) => answer,
        }
    }
}

async fn http_get(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    path: &str,
) -> Result<HttpAnswer> {
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let request = hyper::Request::get(path)
        .header("Host", "localhost")
        .body(Empty::<Bytes>::new())?;
    let (head, body) = sender.send_request(request).await?.into_parts();
    let body = Limited::new(body, MAX_ANSWER_BYTES)
        .collect()
        .await
        .map_err(|error| anyhow!(error))?;
    Ok(HttpAnswer {
        status: head.status,
        body: String::from_utf8_lossy(&body.to_bytes()).into_owned(),
    })
}
