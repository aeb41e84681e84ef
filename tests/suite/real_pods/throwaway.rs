//! The cluster that `KUBECONFIG` names, once it has proved to hold nothing of value.

use std::path::{Path, PathBuf};
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use tempfile::TempDir;

use crate::support::{
    Api, Cluster, Disk, Outcome, assert_has, client_trusting, program, run, tool, yaml,
};

pub const GUARD: &str = "gitops-guard";
pub const SHOP: &str = "shop";
const SYSTEM_NAMESPACES: [&str; 5] = [
    "default",
    "kube-node-lease",
    "kube-public",
    "kube-system",
    "local-path-storage",
];

/// A kubeconfig of one context, and a home that has nothing of the user's settings.
struct Access(TempDir);

impl Access {
    /// Only reads. The copy keeps a later change of the current context from leading elsewhere.
    fn to_empty_cluster(kubeconfig: &Path, context: &str) -> Result<Self, String> {
        let mut view = tool("kubectl", None);
        let config = run(
            view.args(["config", "view", "--minify", "--flatten", "--kubeconfig"])
                .arg(kubeconfig),
            "",
        )
        .ok();
        let current = yaml(&config)["current-context"].take();
        if current != context {
            return Err(format!(
                "the current context is {current}, and not {context:?}"
            ));
        }
        let access = Self(tempfile::tempdir().unwrap());
        std::fs::write(access.0.path().join("config"), config).unwrap();
        let names = |arguments: &[&str]| {
            access
                .kubectl(&[&["get", "-o=name"], arguments].concat())
                .ok()
        };
        if names(&["nodes"]).lines().count() > 1 {
            return Err("it has more than one node".into());
        }
        let kinds = "namespaces,persistentvolumes,customresourcedefinitions,pods,persistentvolumeclaims,secrets";
        let is_system = |name: &str| {
            name.strip_prefix("namespace/")
                .is_some_and(|n| SYSTEM_NAMESPACES.contains(&n))
        };
        match names(&[kinds, "--namespace=default"])
            .lines()
            .find(|name| !is_system(name))
        {
            Some(name) => Err(format!("it is not empty: it has {name}")),
            None => Ok(access),
        }
    }

    fn aim(&self, mut command: Command) -> Command {
        command
            .env_clear()
            .env("KUBECONFIG", self.0.path().join("config"))
            .env("HOME", self.0.path());
        command
    }

    fn kubectl(&self, arguments: &[&str]) -> Outcome {
        run(self.aim(tool("kubectl", None)).args(arguments), "")
    }
}

/// It is emptied again when dropped.
pub struct Throwaway {
    api: Api,
    access: Access,
}

impl std::ops::Deref for Throwaway {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Throwaway {
    pub fn claim() -> Self {
        let [context, kubeconfig] = ["THROWAWAY_CONTEXT", "KUBECONFIG"]
            .map(|variable| std::env::var(variable).expect("run this by scripts/real-pods"));
        let access = Access::to_empty_cluster(&PathBuf::from(kubeconfig), &context)
            .unwrap_or_else(|cause| panic!("this may be a real cluster, since {cause}"));

        for line in [
            "create serviceaccount tester -n kube-system",
            "create clusterrolebinding tester --clusterrole=cluster-admin --serviceaccount=kube-system:tester",
        ] {
            access.kubectl(&Vec::from_iter(line.split(' '))).ok();
        }
        let token = access
            .kubectl(&["create", "token", "tester", "-n", "kube-system"])
            .ok()
            .trim()
            .to_owned();
        let cluster =
            yaml(&access.kubectl(&["config", "view", "--raw"]).ok())["clusters"][0]["cluster"]
                .take();
        let ca = BASE64_STANDARD
            .decode(cluster["certificate-authority-data"].as_str().unwrap())
            .unwrap();
        let api = Api::new(
            cluster["server"].as_str().unwrap().to_owned(),
            token,
            client_trusting(&ca),
        );
        api.authorize_actors();
        [GUARD, SHOP].iter().for_each(|name| api.namespace(name));
        Self { api, access }
    }

    /// No argument may hold a space.
    pub fn kubectl(&self, line: &str) -> Outcome {
        self.access.kubectl(&Vec::from_iter(line.split(' ')))
    }

    pub fn helm(&self) -> Command {
        let mut helm = self.access.aim(tool("helm", None));
        helm.args(["--namespace", GUARD]);
        helm
    }

    pub fn gitops_guard(&self, line: &str) -> Outcome {
        run(self.access.aim(program()).args(line.split(' ')), "")
    }

    pub fn has_image(&self, name: &str) -> bool {
        let images = self.get("/api/v1/nodes").ok()["items"][0]["status"]["images"].take();
        images.to_string().contains(&format!("/{name}\""))
    }

    pub fn guard_pods(&self) -> Vec<Value> {
        self.get(&format!("/api/v1/namespaces/{GUARD}/pods")).ok()["items"]
            .as_array()
            .unwrap()
            .clone()
    }
}

impl Drop for Throwaway {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "{}",
                self.kubectl("get pods,persistentvolumeclaims,persistentvolumes -A")
                    .stdout
            );
            eprintln!(
                "{}",
                self.kubectl(&format!(
                    "logs -n {GUARD} -l app.kubernetes.io/name={GUARD} --tail=4"
                ))
                .stdout
            );
        }
        let of_guard = format!("-l app.kubernetes.io/instance={GUARD}");
        let registrations = "mutatingwebhookconfigurations,validatingwebhookconfigurations";
        let policies = "validatingadmissionpolicybindings,validatingadmissionpolicies";
        let outcomes = [
            format!("{registrations},{policies},clusterrolebindings,clusterroles {of_guard}"),
            format!("namespace {SHOP} {GUARD}"),
            format!("persistentvolumes -l test={GUARD}"),
            "-n kube-system clusterrolebinding/tester clusterrolebinding/testers serviceaccount/tester".into(),
        ]
        // If one of them is not found, kubectl does not wait for the others.
        .map(|objects| self.kubectl(&format!("delete --ignore-not-found --timeout=2m {objects}")));
        assert!(
            std::thread::panicking() || outcomes.iter().all(|it| it.code == 0),
            "not emptied: {outcomes:?}"
        );
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_cluster_that_may_be_real_is_refused() {
    let cluster = Cluster::start();
    let refusal = |context| {
        Access::to_empty_cluster(&cluster.kubeconfig(), context)
            .err()
            .unwrap_or_default()
    };
    assert_eq!(refusal("test"), "");
    assert_has(&refusal("kind-kind"), &["the current context is \"test\""]);
    cluster.apply(&Disk::new().volume("data", "fast"));
    assert_has(&refusal("test"), &["persistentvolume/data"]);
    cluster.namespace("billing");
    assert_has(&refusal("test"), &["namespace/billing"]);
    for name in ["a", "b"] {
        cluster.apply(&yaml(&format!(
            "{{apiVersion: v1, kind: Node, metadata: {{name: {name}}}}}"
        )));
    }
    assert_has(&refusal("test"), &["more than one node"]);
}
