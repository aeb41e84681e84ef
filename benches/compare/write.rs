//! The time of a write through a real API server, behind the chart's webhooks and behind a `MutatingAdmissionPolicy`.

use std::time::Duration;

use serde_json::{Value, json};

use crate::measure::{median, print_header, seconds};
use crate::support::{ADMIN, Cluster, FLUX, Verb, Write};
use crate::{chart, samples};

const ROUNDS: usize = 10;
const WRITES_PER_ROUND: usize = 40;

/// A write that is timed.
struct Workload {
    title: &'static str,
    write: Write<'static>,
    object: Value,
    changes_a_label: bool,
}

impl Workload {
    fn milliseconds(&self, cluster: &Cluster) -> f64 {
        let mut object = self.object.clone();
        if self.changes_a_label {
            object["metadata"]["labels"]["revision"] = json!(fastrand::u32(..).to_string());
        }
        seconds(|| cluster.write(self.write, &object).ok()) * 1e3
    }
}

/// One way of admitting writes, with the times measured under it.
struct Admission {
    /// The objects that register it with the API server.
    registration: Vec<Value>,
    /// The milliseconds of each write, by the position of its workload.
    samples: Vec<Vec<f64>>,
}

impl Admission {
    fn new(registration: Vec<Value>) -> Self {
        Self {
            registration,
            samples: Vec::new(),
        }
    }

    fn measure_round(&mut self, cluster: &Cluster, workloads: &[Workload]) {
        for object in &self.registration {
            cluster.apply(object);
        }
        // The API server takes up a registration a moment after it has stored it.
        std::thread::sleep(Duration::from_secs(2));
        self.samples.resize(workloads.len(), Vec::new());
        for (workload, samples) in workloads.iter().zip(&mut self.samples) {
            for _ in 0..WRITES_PER_ROUND {
                samples.push(workload.milliseconds(cluster));
            }
        }
        for object in &self.registration {
            cluster.write(Verb::Delete.by(ADMIN), object).ok();
        }
    }

    fn median_of(&self, workload: usize) -> f64 {
        median(self.samples[workload].iter().copied())
    }
}

pub fn run() {
    let flags = [
        "--feature-gates=MutatingAdmissionPolicy=true",
        "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
    ];
    let cluster = Cluster::start_with(Some("1.34.3"), &flags);
    let guard = chart::start_guard_behind_service(&cluster, "");
    let workloads = prepare_workloads(&cluster);

    let defaults = chart::webhook_configurations(&guard, &[]);
    let data_fails_closed =
        chart::webhook_configurations(&guard, &["webhook.dataFailurePolicy=Fail"]);
    let mut policy = Admission::new(mutating_admission_policy());
    let mut guarded = Admission::new(defaults.clone());
    let mut always_called = Admission::new(calling_for_unchanged_objects(defaults));
    let mut with_data_entry = Admission::new(data_fails_closed);
    for _ in 0..ROUNDS {
        for admission in [
            &mut policy,
            &mut guarded,
            &mut always_called,
            &mut with_data_entry,
        ] {
            admission.measure_round(&cluster, &workloads);
        }
    }

    print_header(&[
        "median time",
        "MutatingAdmissionPolicy",
        "guard",
        "guard / policy",
        "if called for unchanged objects too",
        "with an entry for data",
    ]);
    for (position, workload) in workloads.iter().enumerate() {
        println!(
            "| {} | {:.2} ms | {:.2} ms | {:.2} | {:.2} ms | {:.2} ms |",
            workload.title,
            policy.median_of(position),
            guarded.median_of(position),
            guarded.median_of(position) / policy.median_of(position),
            always_called.median_of(position),
            with_data_entry.median_of(position),
        );
    }
}

/// Creates the objects that the workloads write to.
fn prepare_workloads(cluster: &Cluster) -> Vec<Workload> {
    let claim = samples::manifest("small.json");
    let deployment = samples::manifest("medium.json");
    cluster.write(Verb::Apply.by(FLUX), &claim).ok();
    cluster.write(Verb::Apply.by(FLUX), &deployment).ok();

    // Once the claim is bound, a PUT of its manifest needs a repair.
    let binding = json!({"spec": {"volumeName": "pv"}});
    let bind = Write {
        body: Some(&binding),
        ..Verb::Patch.by(ADMIN)
    };
    cluster.write(bind, &claim).ok();

    vec![
        Workload {
            title: "repaired PUT of the claim",
            write: Verb::Put.by(FLUX),
            object: claim,
            changes_a_label: true,
        },
        Workload {
            title: "dry-run apply of the Deployment, unchanged",
            write: Verb::Apply.by(FLUX).dry(),
            object: deployment.clone(),
            changes_a_label: false,
        },
        Workload {
            title: "dry-run apply of the Deployment, changed",
            write: Verb::Apply.by(FLUX).dry(),
            object: deployment,
            changes_a_label: true,
        },
    ]
}

fn mutating_admission_policy() -> Vec<Value> {
    let binding = json!({
        "apiVersion": "admissionregistration.k8s.io/v1beta1",
        "kind": "MutatingAdmissionPolicyBinding",
        "metadata": {"name": "a"},
        "spec": {"policyName": "baseline"},
    });
    vec![samples::json("mutating-admission-policy.json"), binding]
}

/// The chart's configurations, less the match condition that spares the guard an update that changes nothing.
fn calling_for_unchanged_objects(mut configurations: Vec<Value>) -> Vec<Value> {
    let mutating = &mut configurations[0];
    for webhook in mutating["webhooks"].as_array_mut().unwrap() {
        let conditions = webhook["matchConditions"].as_array_mut().unwrap();
        conditions.retain(|condition| condition["name"] != "changes-something");
    }
    configurations
}
