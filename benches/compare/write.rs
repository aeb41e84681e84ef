//! The time of a write through a real API server, with the chart's own webhook configurations.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::measure::{header, manifest, median, sample, seconds};
use crate::support::{
    ADMIN, Cluster, FLUX, Guard, Verb, repository, run as run_command, tool, yaml, yaml_documents,
};

const ROUNDS: usize = 10;
const WRITES: usize = 40;

/// The API server speaks HTTP/1.1 to a Service, as it does in a cluster, but not to a loopback URL.
pub fn put_behind_service(cluster: &Cluster, guard: &Guard) {
    guard
        .authority
        .issue(guard.folder.path(), "gitops-guard.guard.svc");
    cluster.namespace("guard");
    cluster.apply(&yaml("{apiVersion: v1, kind: Service, metadata: {name: gitops-guard, namespace: guard}, spec: {type: ExternalName, externalName: 127.0.0.1}}"));
}

pub fn chart_webhooks(guard: &Guard, setting: &str) -> Vec<Value> {
    let mut helm = tool("helm", None);
    helm.args([
        "template",
        "gitops-guard",
        "-n=guard",
        "-s=templates/webhooks.yaml",
        &format!("--set=service.port={},{setting}", guard.port),
    ]);
    let mut configurations =
        yaml_documents::<Value>(&run_command(helm.arg(repository("charts/gitops-guard")), "").ok());
    for webhook in configurations
        .iter_mut()
        .flat_map(|configuration| configuration["webhooks"].as_array_mut().unwrap())
    {
        webhook["clientConfig"]["caBundle"] = json!(BASE64_STANDARD.encode(guard.authority.pem()));
        webhook["failurePolicy"] = json!("Fail");
    }
    configurations
}

fn calling_for_every_write(mut configurations: Vec<Value>) -> Vec<Value> {
    for webhook in configurations[0]["webhooks"].as_array_mut().unwrap() {
        webhook["matchConditions"]
            .as_array_mut()
            .unwrap()
            .retain(|condition| condition["name"] != "changes-something");
    }
    configurations
}

pub fn run() {
    let flags = [
        "--feature-gates=MutatingAdmissionPolicy=true",
        "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
    ];
    let cluster = Cluster::start_with(Some("1.34.3"), &flags);
    let guard = Guard::start(
        "",
        &["--kubeconfig", cluster.kubeconfig().to_str().unwrap()],
    );
    let binding = yaml(
        "{apiVersion: admissionregistration.k8s.io/v1beta1, kind: MutatingAdmissionPolicyBinding, metadata: {name: a}, spec: {policyName: baseline}}",
    );
    put_behind_service(&cluster, &guard);
    let chart = chart_webhooks(&guard, "config.deletions.mode=protect");
    let setups = [
        vec![sample("mutating-admission-policy.json"), binding],
        chart.clone(),
        calling_for_every_write(chart),
        chart_webhooks(&guard, "webhook.dataFailurePolicy=Fail"),
    ];

    let [claim, deployment] = ["small.json", "medium.json"].map(manifest);
    for object in [&claim, &deployment] {
        cluster.write(Verb::Apply.by(FLUX), object).ok();
    }
    cluster
        .write(
            crate::support::Write {
                body: Some(&json!({"spec": {"volumeName": "pv"}})),
                ..Verb::Patch.by(ADMIN)
            },
            &claim,
        )
        .ok();
    let changed = |object: &Value| {
        let mut object = object.clone();
        object["metadata"]["labels"]["revision"] = json!(fastrand::u32(..).to_string());
        object
    };
    let workloads: [(&str, &dyn Fn() -> Value); 3] = [
        ("repaired PUT of the claim", &|| {
            cluster.write(Verb::Put.by(FLUX), &changed(&claim)).ok()
        }),
        ("dry-run apply of the Deployment, unchanged", &|| {
            cluster.write(Verb::Apply.by(FLUX).dry(), &deployment).ok()
        }),
        ("dry-run apply of the Deployment, changed", &|| {
            cluster
                .write(Verb::Apply.by(FLUX).dry(), &changed(&deployment))
                .ok()
        }),
    ];

    let mut samples: [[Vec<f64>; 4]; 3] = Default::default();
    for (column, setup) in (0..ROUNDS).flat_map(|_| setups.iter().enumerate()) {
        for object in setup {
            cluster.apply(object);
        }
        std::thread::sleep(Duration::from_secs(2));
        for (row, (_, write)) in samples.iter_mut().zip(workloads) {
            row[column].extend((0..WRITES).map(|_| seconds(|| drop(write())) * 1e3));
        }
        for object in setup {
            cluster.write(Verb::Delete.by(ADMIN), object).ok();
        }
    }
    header(&[
        "median time",
        "MutatingAdmissionPolicy",
        "guard",
        "guard / policy",
        "if called for unchanged objects too",
        "with an entry for data",
    ]);
    for ((title, _), row) in workloads.iter().zip(samples) {
        let [policy, guard, always, with_data_entry] = row.map(median);
        println!(
            "| {title} | {policy:.2} ms | {guard:.2} ms | {:.2} | {always:.2} ms | {with_data_entry:.2} ms |",
            guard / policy
        );
    }
}
