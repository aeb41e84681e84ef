//! Plays the kubelet and kube-proxy for a release of the chart.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use tempfile::TempDir;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;

use super::{
    Authority, Cluster, FLUX, Outcome, Process, eventually, program, repository, run, save,
};

pub const NAMESPACE: &str = "guard";
pub const MUTATING: &str =
    "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/zz-gitops-guard";
pub const VALIDATING: &str =
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/zz-gitops-guard";

/// How far kube-proxy is behind. The lag is what a restart is tested against, so no condition can stand for it.
const ENDPOINT_LAG: Duration = Duration::from_millis(500);

pub struct Release<'a> {
    cluster: &'a Cluster,
    endpoints: Arc<Mutex<Vec<SocketAddr>>>,
    _proxy: Runtime,
}

pub struct Pod {
    pub process: Process,
    pub webhook: SocketAddr,
    pub metrics: SocketAddr,
    pub loopback: Ipv4Addr,
    readiness_path: String,
    _volumes: TempDir,
}

pub fn helm_upgrade(cluster: &Cluster, values: &str) -> Outcome {
    let arguments = [
        "upgrade",
        "--install",
        "--create-namespace",
        "-n",
        NAMESPACE,
        "-f-",
        "gitops-guard",
    ];
    run(
        cluster
            .client("helm")
            .args(arguments)
            .arg(repository("charts/gitops-guard")),
        values,
    )
}

impl<'a> Release<'a> {
    pub fn install(cluster: &'a Cluster, values: &str) -> Self {
        helm_upgrade(cluster, values).ok();
        Self::adopt(cluster)
    }

    /// For a release that another tool has installed.
    pub fn adopt(cluster: &'a Cluster) -> Self {
        let service = cluster
            .get("/api/v1/namespaces/guard/services/gitops-guard")
            .ok();
        let address = format!(
            "{}:{}",
            service["spec"]["clusterIP"].as_str().unwrap(),
            service["spec"]["ports"][0]["port"]
        );
        assert!(address.parse::<SocketAddr>().unwrap().ip().is_loopback());
        let (proxy, endpoints) = (Runtime::new().unwrap(), Arc::default());
        proxy.spawn(forward(
            proxy.block_on(TcpListener::bind(address)).unwrap(),
            Arc::clone(&endpoints),
        ));
        Self {
            cluster,
            endpoints,
            _proxy: proxy,
        }
    }

    /// Runs the Deployment's own arguments and environment under its service account. Only the mount paths move.
    pub fn launch(&self) -> Pod {
        static LAUNCHED: AtomicU8 = AtomicU8::new(1);
        let ip = Ipv4Addr::new(
            127,
            77,
            std::process::id().to_le_bytes()[0],
            LAUNCHED.fetch_add(1, Ordering::Relaxed),
        );
        let deployment = self
            .cluster
            .get("/apis/apps/v1/namespaces/guard/deployments/gitops-guard")
            .ok();
        let (spec, volumes) = (
            &deployment["spec"]["template"]["spec"],
            tempfile::tempdir().unwrap(),
        );
        let container = &spec["containers"][0];
        let list = |key: &str| container[key].as_array().unwrap().iter();
        let text = |value: &Value| value.as_str().unwrap().to_owned();

        let (mut command, mut arguments) = (program(), Vec::from_iter(list("args").map(text)));
        let mut substitute = |from: &str, to: &str| {
            arguments
                .iter_mut()
                .for_each(|argument| *argument = argument.replace(from, to))
        };
        // Each pod has a loopback of its own.
        let [.., process, number] = ip.octets();
        let loopback = Ipv4Addr::new(127, 78, process, number);
        substitute("=127.0.0.1:", &format!("={loopback}:"));
        for variable in list("env") {
            assert_eq!(
                variable["valueFrom"]["fieldRef"]["fieldPath"],
                "status.podIP"
            );
            command.env(text(&variable["name"]), ip.to_string());
            substitute(&format!("$({})", text(&variable["name"])), &ip.to_string());
        }
        for mount in list("volumeMounts") {
            let folder = volumes.path().join(text(&mount["name"]));
            self.mount(
                spec["volumes"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .find(|volume| volume["name"] == mount["name"])
                    .unwrap(),
                &folder,
            );
            substitute(&text(&mount["mountPath"]), folder.to_str().unwrap());
        }
        let account = self
            .cluster
            .service_account_kubeconfig(NAMESPACE, &text(&spec["serviceAccountName"]));
        let port = |name: &Value| {
            let port = &list("ports").find(|port| port["name"] == *name).unwrap()["containerPort"];
            SocketAddr::from((ip, u16::try_from(port.as_u64().unwrap()).unwrap()))
        };
        let probe = &container["readinessProbe"]["httpGet"];
        Pod {
            process: Process::start(
                command
                    .args(arguments)
                    .env("GITOPS_GUARD_KUBECONFIG", account),
            ),
            webhook: port(&"webhook".into()),
            metrics: port(&probe["port"]),
            loopback,
            readiness_path: text(&probe["path"]),
            _volumes: volumes,
        }
    }

    fn mount(&self, volume: &Value, folder: &Path) {
        let (resource, name) = match volume["configMap"]["name"].as_str() {
            Some(name) => ("configmaps", name),
            None => ("secrets", volume["secret"]["secretName"].as_str().unwrap()),
        };
        for (file, value) in self
            .cluster
            .get(&format!("/api/v1/namespaces/guard/{resource}/{name}"))
            .ok()["data"]
            .as_object()
            .unwrap()
        {
            let text = value.as_str().unwrap();
            let decoded = || String::from_utf8(BASE64_STANDARD.decode(text).unwrap()).unwrap();
            save(
                folder,
                file,
                &if resource == "secrets" {
                    decoded()
                } else {
                    text.to_owned()
                },
            );
        }
    }

    pub fn admit(&self, mut pod: Pod) -> Pod {
        let (address, path) = (pod.metrics, pod.readiness_path.clone());
        pod.process
            .await_ready(|| fetch(address, &path).is_some_and(|(code, _)| code == 200));
        self.endpoints.lock().unwrap().push(pod.webhook);
        pod
    }

    /// Starts pods at once, and waits until the API server reaches one.
    pub fn start<const N: usize>(&self) -> [Pod; N] {
        let pods = [(); N].map(|()| self.launch()).map(|pod| self.admit(pod));
        self.await_guarding();
        pods
    }

    pub fn await_guarding(&self) {
        eventually("the API server reaches the guard", || {
            self.cluster
                .probe(FLUX)
                .guard_warnings()
                .contains("repaired")
        });
    }

    /// As in a cluster, the pod stays in the endpoints for a moment after its SIGTERM.
    pub fn retire(&self, mut pod: Pod) -> String {
        pod.process.terminate();
        eventually("it turns unready", || {
            fetch(pod.metrics, &pod.readiness_path).is_some_and(|(code, _)| code == 503)
        });
        std::thread::sleep(ENDPOINT_LAG);
        self.endpoints
            .lock()
            .unwrap()
            .retain(|endpoint| *endpoint != pod.webhook);
        assert!(pod.process.await_exit().success());
        pod.process.log()
    }
}

impl Pod {
    #[track_caller]
    pub fn count(&self, prefix: &str) -> u64 {
        super::count(&fetch(self.metrics, "/metrics").unwrap().1, prefix)
    }

    /// For series that appear with their first increase.
    pub fn count_if_any(&self, prefix: &str) -> Option<u64> {
        super::guard::sum(&fetch(self.metrics, "/metrics").unwrap().1, prefix)
    }
}

pub fn fetch(address: SocketAddr, path: &str) -> Option<(u16, String)> {
    let mut response = Authority::new()
        .client()
        .get(format!("http://{address}{path}"))
        .call()
        .ok()?;
    Some((
        response.status().as_u16(),
        response.body_mut().read_to_string().ok()?,
    ))
}

async fn forward(listener: TcpListener, endpoints: Arc<Mutex<Vec<SocketAddr>>>) {
    while let Ok((mut client, _)) = listener.accept().await {
        let endpoint = fastrand::choice(endpoints.lock().unwrap().clone());
        tokio::spawn(async move {
            let mut server = TcpStream::connect(endpoint?).await.ok()?;
            client
                .set_nodelay(true)
                .and(server.set_nodelay(true))
                .ok()?;
            tokio::io::copy_bidirectional(&mut client, &mut server)
                .await
                .ok()
        });
    }
}
