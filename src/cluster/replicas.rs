//! The pods behind the guard's Service, which a port-forward reaches from outside the cluster's network.

use std::fmt;

use anyhow::{Context, Result, anyhow};
use http_body_util::{BodyExt, Empty, Limited};
use hyper::StatusCode;
use hyper::body::Bytes;
use hyper_util::rt::TokioIo;
use k8s_openapi::api::admissionregistration::v1::ServiceReference;
use k8s_openapi::api::core::v1::{Container, Pod, Service};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite};

use super::connect::Cluster;
use super::error::from_kube;
use super::request::SHORT_TIMEOUT;
use super::request::with_timeout;

const READINESS_PATH: &str = "/readyz";
const MAX_ANSWER_BYTES: usize = 4 << 10;

pub struct Replica {
    namespace: String,
    name: String,
    /// The user name of its service account.
    pub user: String,
    /// Whether it is being deleted. It may still serve.
    pub is_leaving: bool,
    /// Why it is not running, if it is not.
    pub holdup: Option<String>,
    probe_port: Option<u16>,
}

pub enum Readiness {
    Ready,
    /// In the replica's own words.
    Unready(String),
}

/// What a replica answers at `/policy`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Enforcement {
    /// Of the configuration in force.
    pub digest: String,
    /// Whether the file holds another, which the replica has rejected.
    pub has_rejected_file: bool,
    /// The kinds that it cannot follow.
    pub unseen: Vec<String>,
    /// How many writes it has seen from GitOps tools whose deletes it would not judge.
    pub uncovered_writes: u64,
}

impl Replica {
    fn of(pod: &Pod) -> Self {
        let status = pod.status.clone().unwrap_or_default();
        let waiting = status
            .container_statuses
            .into_iter()
            .flatten()
            .find_map(|it| it.state?.waiting?.reason);
        let namespace = pod.namespace().unwrap_or_default();
        let account = pod
            .spec
            .as_ref()
            .and_then(|spec| spec.service_account_name.as_deref())
            .unwrap_or("default");
        Self {
            user: format!("system:serviceaccount:{namespace}:{account}"),
            is_leaving: pod.metadata.deletion_timestamp.is_some(),
            namespace,
            name: pod.name_any(),
            holdup: waiting.or(status.phase.filter(|phase| phase != "Running")),
            probe_port: pod
                .spec
                .iter()
                .flat_map(|spec| &spec.containers)
                .find_map(probe_port),
        }
    }
}

impl fmt::Display for Replica {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pod {}/{}", self.namespace, self.name)
    }
}

fn probe_port(container: &Container) -> Option<u16> {
    let probe = container.readiness_probe.as_ref()?.http_get.as_ref()?;
    let port = match &probe.port {
        IntOrString::Int(number) => *number,
        IntOrString::String(name) => {
            container
                .ports
                .iter()
                .flatten()
                .find(|port| port.name.as_ref() == Some(name))?
                .container_port
        }
    };
    port.try_into()
        .ok()
        .filter(|_| probe.path.as_deref() == Some(READINESS_PATH))
}

impl Cluster {
    pub async fn replicas(&self, reference: &ServiceReference) -> Result<Vec<Replica>> {
        let ServiceReference {
            namespace, name, ..
        } = reference;
        let service =
            with_timeout(Api::<Service>::namespaced(self.client.clone(), namespace).get_opt(name))
                .await?;
        let Some(selector) = service.and_then(|service| service.spec?.selector) else {
            return Ok(Vec::new());
        };
        let selector = ListParams::default().labels_from(&selector.into_iter().collect());
        let pods =
            with_timeout(Api::<Pod>::namespaced(self.client.clone(), namespace).list(&selector))
                .await?;
        Ok(pods.iter().map(Replica::of).collect())
    }

    pub async fn readiness(&self, replica: &Replica) -> Result<Readiness> {
        let (status, text) = self.ask(replica, READINESS_PATH).await?;
        Ok(if status.is_success() {
            Readiness::Ready
        } else {
            Readiness::Unready(text.trim().to_owned())
        })
    }

    /// `None` from a release that has no such route.
    pub async fn enforcement(&self, replica: &Replica) -> Result<Option<Enforcement>> {
        match self.ask(replica, "/policy").await? {
            (StatusCode::NOT_FOUND, _) => Ok(None),
            (_, text) => Ok(Some(
                serde_json::from_str(&text).context("its answer cannot be read")?,
            )),
        }
    }

    async fn ask(&self, replica: &Replica, path: &str) -> Result<(StatusCode, String)> {
        let port = replica
            .probe_port
            .context("it has no readiness probe of /readyz")?;
        let pods = Api::<Pod>::namespaced(self.client.clone(), &replica.namespace);
        let call = async {
            let mut forward = pods
                .portforward(&replica.name, &[port])
                .await
                .map_err(from_kube)?;
            let (stream, error) = forward
                .take_stream(port)
                .zip(forward.take_error(port))
                .context("no port is open")?;
            tokio::select! {
                biased;
                Some(error) = error => Err(anyhow!(error)),
                answer = get(stream, path) => answer,
            }
        };
        tokio::time::timeout(SHORT_TIMEOUT, call)
            .await
            .context("the port-forward timed out")?
    }
}

async fn get(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    path: &str,
) -> Result<(StatusCode, String)> {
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
    Ok((
        head.status,
        String::from_utf8_lossy(&body.to_bytes()).into_owned(),
    ))
}
