//! Simulates the kubelet and kube-proxy for a Helm release of the chart, so that the chart can be tested with no node.
//!
//! A pod is a process that runs the Deployment's arguments, and the Service is a TCP proxy at its cluster IP.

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
    Cluster, FLUX, Outcome, Process, answers_with, eventually, http_get, items, metrics, program,
    repository, run, save,
};

/// The namespace of the Helm release.
pub const NAMESPACE: &str = "guard";
pub const MUTATING: &str =
    "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/zz-gitops-guard";
pub const VALIDATING: &str =
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/zz-gitops-guard";
const SERVICE: &str = "/api/v1/namespaces/guard/services/gitops-guard";
const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/guard/deployments/gitops-guard";

/// How long a terminating pod stays in the endpoints, as it does while kube-proxy catches up. This is a fixed sleep,
/// because the delay itself is what a restart must survive.
const ENDPOINT_LAG: Duration = Duration::from_millis(500);

/// The addresses of the ready pods, which the proxy chooses from.
type Endpoints = Arc<Mutex<Vec<SocketAddr>>>;

/// Installs or upgrades the chart of this checkout. `values` is YAML.
pub fn helm_upgrade(cluster: &Cluster, values: &str) -> Outcome {
    let mut helm = cluster.client("helm");
    helm.args(["upgrade", "--install", "--create-namespace"])
        .args(["-n", NAMESPACE, "-f-", "gitops-guard"])
        .arg(repository("charts/gitops-guard"));
    run(&mut helm, values)
}

pub struct Release<'a> {
    cluster: &'a Cluster,
    endpoints: Endpoints,
    _proxy: Runtime,
}

impl<'a> Release<'a> {
    pub fn install(cluster: &'a Cluster, values: &str) -> Self {
        helm_upgrade(cluster, values).ok();
        Self::adopt(cluster)
    }

    /// Starts the Service's proxy for a Helm release that is already installed, for example by Flux.
    pub fn adopt(cluster: &'a Cluster) -> Self {
        let service = cluster.get(SERVICE).ok();
        let ip = text(&service["spec"]["clusterIP"]);
        let port = &service["spec"]["ports"][0]["port"];
        let address: SocketAddr = format!("{ip}:{port}").parse().unwrap();
        assert!(address.ip().is_loopback());

        let endpoints = Endpoints::default();
        let proxy = Runtime::new().unwrap();
        let listener = proxy.block_on(TcpListener::bind(address)).unwrap();
        proxy.spawn(serve_service(listener, Arc::clone(&endpoints)));
        Self {
            cluster,
            endpoints,
            _proxy: proxy,
        }
    }

    /// Starts `N` pods at once, and waits until all are ready and the API server reaches one.
    pub fn start<const N: usize>(&self) -> [Pod; N] {
        let launched: [Pod; N] = std::array::from_fn(|_| self.launch());
        let ready = launched.map(|pod| self.admit(pod));
        self.await_guarding();
        ready
    }

    /// Runs the Deployment's own arguments and environment under its service account. Only the mount paths and the
    /// addresses differ. The pod gets no request through the Service until it is given to [`Self::admit`].
    pub fn launch(&self) -> Pod {
        let deployment = self.cluster.get(DEPLOYMENT).ok();
        let pod_spec = &deployment["spec"]["template"]["spec"];
        let container = &pod_spec["containers"][0];
        let addresses = PodAddresses::next();
        let mut command = program();

        let mut arguments: Vec<String> = items(&container["args"])
            .iter()
            .map(|argument| text(argument).to_owned())
            .collect();
        let own_loopback = format!("={}:", addresses.loopback);
        replace_in_each(&mut arguments, "=127.0.0.1:", &own_loopback);

        let pod_ip = addresses.pod_ip.to_string();
        for variable in items(&container["env"]) {
            let source = &variable["valueFrom"]["fieldRef"]["fieldPath"];
            assert_eq!(source, "status.podIP");
            let name = text(&variable["name"]);
            command.env(name, &pod_ip);
            replace_in_each(&mut arguments, &format!("$({name})"), &pod_ip);
        }

        let volumes = tempfile::tempdir().unwrap();
        for mount in items(&container["volumeMounts"]) {
            let name = text(&mount["name"]);
            let folder = volumes.path().join(name);
            self.write_volume(find_named(&pod_spec["volumes"], name), &folder);
            let mount_path = text(&mount["mountPath"]);
            replace_in_each(&mut arguments, mount_path, folder.to_str().unwrap());
        }

        let account = text(&pod_spec["serviceAccountName"]);
        let kubeconfig = self.cluster.service_account_kubeconfig(NAMESPACE, account);
        command.env("GITOPS_GUARD_KUBECONFIG", kubeconfig);
        command.args(arguments);

        let probe = &container["readinessProbe"]["httpGet"];
        let webhook_port = container_port(container, "webhook");
        let probe_port = container_port(container, text(&probe["port"]));
        Pod {
            process: Process::start(&mut command),
            webhook: SocketAddr::from((addresses.pod_ip, webhook_port)),
            metrics: SocketAddr::from((addresses.pod_ip, probe_port)),
            loopback: addresses.loopback,
            readiness_path: text(&probe["path"]).to_owned(),
            _volumes: volumes,
        }
    }

    /// Writes the files of a `ConfigMap` or Secret volume to `folder`.
    fn write_volume(&self, volume: &Value, folder: &Path) {
        let is_secret = volume["configMap"].is_null();
        let source = if is_secret {
            format!("secrets/{}", text(&volume["secret"]["secretName"]))
        } else {
            format!("configmaps/{}", text(&volume["configMap"]["name"]))
        };
        let path = format!("/api/v1/namespaces/{NAMESPACE}/{source}");
        let object = self.cluster.get(&path).ok();
        for (file, value) in object["data"].as_object().unwrap() {
            if is_secret {
                let decoded = BASE64_STANDARD.decode(text(value)).unwrap();
                save(folder, file, &String::from_utf8(decoded).unwrap());
            } else {
                save(folder, file, &text(value));
            }
        }
    }

    /// Waits until the pod is ready, and adds it to the Service's endpoints. This has nothing to do with admission
    /// control.
    pub fn admit(&self, mut pod: Pod) -> Pod {
        pod.process
            .await_ready(|| answers_with(pod.metrics, &pod.readiness_path, 200));
        self.endpoints.lock().unwrap().push(pod.webhook);
        pod
    }

    pub fn await_guarding(&self) {
        eventually("the API server reaches the guard", || {
            let answer = self.cluster.probe(FLUX);
            answer.guard_warnings().contains("repaired")
        });
    }

    /// Stops the pod, and returns its log. As in a cluster, it stays in the endpoints for a moment after its SIGTERM.
    pub fn retire(&self, mut pod: Pod) -> String {
        pod.process.terminate();
        eventually("the pod turns unready", || {
            answers_with(pod.metrics, &pod.readiness_path, 503)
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

pub struct Pod {
    pub process: Process,
    pub webhook: SocketAddr,
    /// The address of the metrics and the health checks.
    pub metrics: SocketAddr,
    /// The address that this pod uses in place of 127.0.0.1.
    pub loopback: Ipv4Addr,
    readiness_path: String,
    _volumes: TempDir,
}

impl Pod {
    /// The text of `/metrics`.
    pub fn scrape(&self) -> String {
        http_get(self.metrics, "/metrics").unwrap().body
    }

    /// The sum of the metric series that start with `prefix`. Panics if there is none.
    #[track_caller]
    pub fn count(&self, prefix: &str) -> u64 {
        super::count(&self.scrape(), prefix)
    }

    /// As [`Self::count`], for series that appear only with their first increase.
    pub fn count_if_any(&self, prefix: &str) -> Option<u64> {
        metrics::count_if_any(&self.scrape(), prefix)
    }
}

/// All pods listen on the chart's ports and share this machine's network, so each needs addresses of its own.
struct PodAddresses {
    pod_ip: Ipv4Addr,
    loopback: Ipv4Addr,
}

impl PodAddresses {
    fn next() -> Self {
        static LAUNCHED: AtomicU8 = AtomicU8::new(1);
        // A byte of the process id keeps two test programs that run at once apart.
        let test_program = std::process::id().to_le_bytes()[0];
        let pod = LAUNCHED.fetch_add(1, Ordering::Relaxed);
        Self {
            pod_ip: Ipv4Addr::new(127, 77, test_program, pod),
            loopback: Ipv4Addr::new(127, 78, test_program, pod),
        }
    }
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn find_named<'a>(list: &'a Value, name: &str) -> &'a Value {
    let found = items(list).iter().find(|item| item["name"] == name);
    found.unwrap_or_else(|| panic!("nothing is called {name} in {list}"))
}

fn container_port(container: &Value, name: &str) -> u16 {
    let port = find_named(&container["ports"], name);
    let number = port["containerPort"].as_u64().unwrap();
    u16::try_from(number).unwrap()
}

fn replace_in_each(arguments: &mut [String], from: &str, to: &str) {
    for argument in arguments {
        *argument = argument.replace(from, to);
    }
}

/// Gives each connection to a random endpoint, as kube-proxy does. With no endpoint, the connection is closed.
async fn serve_service(listener: TcpListener, endpoints: Endpoints) {
    while let Ok((client, _)) = listener.accept().await {
        let ready = endpoints.lock().unwrap().clone();
        if let Some(endpoint) = fastrand::choice(ready) {
            tokio::spawn(forward(client, endpoint));
        }
    }
}

async fn forward(mut client: TcpStream, endpoint: SocketAddr) -> std::io::Result<()> {
    let mut server = TcpStream::connect(endpoint).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await?;
    Ok(())
}
