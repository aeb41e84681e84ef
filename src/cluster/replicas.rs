//! The pods behind the guard's Service, which a port-forward reaches from outside the cluster's network.

use anyhow::{Context, Result, anyhow};
use http_body_util::{BodyExt, Empty, Limited};
use hyper::body::Bytes;
use hyper_util::rt::TokioIo;
use k8s_openapi::api::admissionregistration::v1::ServiceReference;
use k8s_openapi::api::core::v1::{Container, Pod, Service};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use tokio::io::{AsyncRead, AsyncWrite};

use super::connect::{CALL_TIMEOUT, Cluster, bounded, plain};

const READINESS_PATH: &str = "/readyz";
const MAX_ANSWER_BYTES: usize = 4 << 10;

pub struct Replica {
    pub namespace: String,
    pub name: String,
    /// Why it is not running, if it is not.
    pub holdup: Option<String>,
    probe_port: Option<u16>,
}

pub enum Readiness {
    Ready,
    /// In the replica's own words.
    Unready(String),
}

impl Replica {
    fn of(pod: &Pod) -> Self {
        let status = pod.status.clone().unwrap_or_default();
        let waiting = status.container_statuses.into_iter().flatten().find_map(|it| it.state?.waiting?.reason);
        Self {
            namespace: pod.namespace().unwrap_or_default(),
            name: pod.name_any(),
            holdup: waiting.or(status.phase.filter(|phase| phase != "Running")),
            probe_port: pod.spec.iter().flat_map(|spec| &spec.containers).find_map(probe_port),
        }
    }
}

fn probe_port(container: &Container) -> Option<u16> {
    let probe = container.readiness_probe.as_ref()?.http_get.as_ref()?;
    let port = match &probe.port {
        IntOrString::Int(number) => *number,
        IntOrString::String(name) => {
            container.ports.iter().flatten().find(|port| port.name.as_ref() == Some(name))?.container_port
        }
    };
    port.try_into().ok().filter(|_| probe.path.as_deref() == Some(READINESS_PATH))
}

impl Cluster {
    /// Leaves out those that are being deleted.
    pub async fn replicas(&self, reference: &ServiceReference) -> Result<Vec<Replica>> {
        let ServiceReference { namespace, name, .. } = reference;
        let service = bounded(Api::<Service>::namespaced(self.client.clone(), namespace).get_opt(name)).await?;
        let Some(selector) = service.and_then(|service| service.spec?.selector) else { return Ok(Vec::new()) };
        let selector = ListParams::default().labels_from(&selector.into_iter().collect());
        let pods = bounded(Api::<Pod>::namespaced(self.client.clone(), namespace).list(&selector)).await?;
        Ok(pods.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none()).map(Replica::of).collect())
    }

    pub async fn readiness(&self, replica: &Replica) -> Result<Readiness> {
        let port = replica.probe_port.context("it has no readiness probe of /readyz")?;
        let pods = Api::<Pod>::namespaced(self.client.clone(), &replica.namespace);
        let call = async {
            let mut forward = pods.portforward(&replica.name, &[port]).await.map_err(plain)?;
            let (stream, error) = forward.take_stream(port).zip(forward.take_error(port)).context("no port is open")?;
            tokio::select! {
                biased;
                Some(error) = error => Err(anyhow!(error)),
                readiness = ask(stream) => readiness,
            }
        };
        tokio::time::timeout(CALL_TIMEOUT, call).await.context("the port-forward timed out")?
    }
}

async fn ask(stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) -> Result<Readiness> {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let request = hyper::Request::get(READINESS_PATH).header("Host", "localhost").body(Empty::<Bytes>::new())?;
    let response = sender.send_request(request).await?;
    if response.status().is_success() {
        return Ok(Readiness::Ready);
    }
    let body = Limited::new(response.into_body(), MAX_ANSWER_BYTES).collect().await.map_err(|error| anyhow!(error))?;
    Ok(Readiness::Unready(String::from_utf8_lossy(&body.to_bytes()).trim().to_owned()))
}
