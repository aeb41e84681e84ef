//! The cluster that `KUBECONFIG` names, once it has proved to hold nothing of value.
//!
//! The tests in `on_a_node` delete namespaces and volumes, so they must never reach a real cluster by mistake.

use std::path::Path;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use tempfile::TempDir;

use crate::support::{
    Api, Cluster, Disk, Outcome, assert_has, client_trusting, program, run, tool, yaml,
};

/// The name of the guard's Helm release, and of its namespace.
pub const GUARD: &str = "gitops-guard";
/// The namespace of the application that the guard protects.
pub const SHOP: &str = "shop";
/// The namespaces that a new cluster of kind has.
const SYSTEM_NAMESPACES: [&str; 5] = [
    "default",
    "kube-node-lease",
    "kube-public",
    "kube-system",
    "local-path-storage",
];

/// A home folder that has nothing of the user's settings, but a kubeconfig with one context.
///
/// That file is a copy, so that a later change of the user's current context cannot lead the tests elsewhere.
struct IsolatedHome {
    folder: TempDir,
}

impl IsolatedHome {
    /// Writes nothing to the cluster. The error says why the cluster may be a real one.
    fn for_empty_cluster(kubeconfig: &Path, context: &str) -> Result<Self, String> {
        let mut view = tool("kubectl", None);
        view.args(["config", "view", "--minify", "--flatten"]);
        view.arg("--kubeconfig").arg(kubeconfig);
        let config = run(&mut view, "").ok();
        let current = yaml(&config)["current-context"].take();
        if current != context {
            return Err(format!(
                "the current context is {current}, and not {context:?}"
            ));
        }

        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("config"), config).unwrap();
        let home = Self { folder };
        home.check_cluster_is_empty()?;
        Ok(home)
    }

    fn check_cluster_is_empty(&self) -> Result<(), String> {
        let nodes = self.kubectl("get nodes -o=name").ok();
        if nodes.lines().count() > 1 {
            return Err("it has more than one node".into());
        }
        let kinds = "namespaces,persistentvolumes,customresourcedefinitions,pods,persistentvolumeclaims,secrets";
        let listed = self.kubectl(&format!("get {kinds} --namespace=default -o=name"));
        for object in listed.ok().lines() {
            let namespace = object.strip_prefix("namespace/");
            if !namespace.is_some_and(|name| SYSTEM_NAMESPACES.contains(&name)) {
                return Err(format!("it is not empty: it has {object}"));
            }
        }
        Ok(())
    }

    /// Points `command` at the cluster, with no other environment.
    fn aim(&self, mut command: Command) -> Command {
        command
            .env_clear()
            .env("KUBECONFIG", self.folder.path().join("config"))
            .env("HOME", self.folder.path());
        command
    }

    fn kubectl(&self, arguments: &str) -> Outcome {
        let mut kubectl = self.aim(tool("kubectl", None));
        run(kubectl.args(arguments.split(' ')), "")
    }

    /// `Api` needs a token, and the kubeconfig may have a client certificate. So this creates a service account.
    fn connect_as_tester(&self) -> Api {
        self.kubectl("create serviceaccount tester -n kube-system")
            .ok();
        self.kubectl("create clusterrolebinding tester --clusterrole=cluster-admin --serviceaccount=kube-system:tester")
            .ok();
        let token = self.kubectl("create token tester -n kube-system").ok();

        let config = yaml(&self.kubectl("config view --raw").ok());
        let cluster = &config["clusters"][0]["cluster"];
        let url = cluster["server"].as_str().unwrap();
        let encoded_ca = cluster["certificate-authority-data"].as_str().unwrap();
        let ca = BASE64_STANDARD.decode(encoded_ca).unwrap();
        Api::new(
            url.to_owned(),
            token.trim().to_owned(),
            client_trusting(&ca),
        )
    }
}

/// The empty cluster, with the namespaces [`GUARD`] and [`SHOP`]. It is emptied again when this is dropped.
pub struct Throwaway {
    api: Api,
    home: IsolatedHome,
}

impl std::ops::Deref for Throwaway {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Throwaway {
    pub fn connect() -> Self {
        let context = std::env::var("THROWAWAY_CONTEXT").expect("run this by scripts/real-pods");
        let kubeconfig = std::env::var("KUBECONFIG").expect("run this by scripts/real-pods");
        let home = IsolatedHome::for_empty_cluster(Path::new(&kubeconfig), &context)
            .unwrap_or_else(|cause| panic!("this may be a real cluster, since {cause}"));

        let api = home.connect_as_tester();
        api.authorize_actors();
        api.namespace(GUARD);
        api.namespace(SHOP);
        Self { api, home }
    }

    /// Runs kubectl. No argument may hold a space.
    pub fn kubectl(&self, arguments: &str) -> Outcome {
        self.home.kubectl(arguments)
    }

    /// Runs the program under test. No argument may hold a space.
    pub fn gitops_guard(&self, arguments: &str) -> Outcome {
        let mut command = self.home.aim(program());
        run(command.args(arguments.split(' ')), "")
    }

    /// Helm, in the guard's namespace.
    pub fn helm(&self) -> Command {
        let mut helm = self.home.aim(tool("helm", None));
        helm.args(["--namespace", GUARD]);
        helm
    }

    /// Whether the node has the image `name`, from whatever registry.
    pub fn has_image(&self, name: &str) -> bool {
        let nodes = self.get("/api/v1/nodes").ok();
        let images = nodes["items"][0]["status"]["images"].to_string();
        images.contains(&format!("/{name}\""))
    }

    pub fn guard_pods(&self) -> Vec<Value> {
        let pods = self.get(&format!("/api/v1/namespaces/{GUARD}/pods")).ok();
        pods["items"].as_array().unwrap().clone()
    }

    fn print_diagnostics(&self) {
        let objects = self.kubectl("get pods,persistentvolumeclaims,persistentvolumes -A");
        eprintln!("{}", objects.stdout);
        let selector = format!("app.kubernetes.io/name={GUARD}");
        let logs = self.kubectl(&format!("logs -n {GUARD} -l {selector} --tail=4"));
        eprintln!("{}", logs.stdout);
    }

    /// Deletes all that a test can have left, and returns the outcomes of the commands that failed.
    fn empty(&self) -> Vec<Outcome> {
        let webhooks = "mutatingwebhookconfigurations,validatingwebhookconfigurations";
        let policies = "validatingadmissionpolicybindings,validatingadmissionpolicies";
        let roles = "clusterrolebindings,clusterroles";
        let groups = [
            format!("{webhooks},{policies},{roles} -l app.kubernetes.io/instance={GUARD}"),
            format!("namespace {SHOP} {GUARD}"),
            format!("persistentvolumes -l test={GUARD}"),
            "-n kube-system clusterrolebinding/tester clusterrolebinding/testers serviceaccount/tester".into(),
        ];
        let mut failures = Vec::new();
        for objects in groups {
            // Without `--ignore-not-found`, one missing object keeps kubectl from waiting for the others.
            let outcome =
                self.kubectl(&format!("delete --ignore-not-found --timeout=2m {objects}"));
            if outcome.code != 0 {
                failures.push(outcome);
            }
        }
        failures
    }
}

impl Drop for Throwaway {
    fn drop(&mut self) {
        let test_has_failed = std::thread::panicking();
        if test_has_failed {
            self.print_diagnostics();
        }
        let failures = self.empty();
        // A second panic would abort the whole test program.
        if !test_has_failed {
            assert!(failures.is_empty(), "not emptied: {failures:?}");
        }
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_cluster_that_may_be_real_is_refused() {
    let cluster = Cluster::start();
    let refusal = |context| {
        IsolatedHome::for_empty_cluster(&cluster.kubeconfig(), context)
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
