//! No packaged API server has a gate that lifts a row. So a mock of 1.35 serves a real one's metrics, with a gate
//! renamed.

use std::io::Write;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::support::mock::{self, Request};
use crate::support::{Authority, Cluster, Guard, assert_has, eventually, review, save};

/// `Ok` is the gate's value.
fn guard_with_gate(real_metrics: &Arc<str>, gate: Result<u8, &'static str>) -> Guard {
    let (folder, real_metrics) = (tempfile::tempdir().unwrap(), real_metrics.clone());
    let port = mock::serve_tls(&Authority::new(), folder.path(), move |_, stream| {
        let Some(request) = Request::read(&mut *stream) else {
            return;
        };
        let (status, body) = match (request.line.split(' ').nth(1).unwrap(), gate) {
            ("/version", _) => {
                let mut version = k8s_openapi::apimachinery::pkg::version::Info::default();
                (version.major, version.minor) = ("1".into(), "35".into());
                ("200 OK", json!(version).to_string())
            }
            ("/metrics", Ok(value)) => {
                let like = if value == 1 {
                    "\"APIServerTracing\""
                } else {
                    "\"CrossNamespaceVolumeDataSource\""
                };
                (
                    "200 OK",
                    real_metrics.replace(like, "\"MutablePVNodeAffinity\""),
                )
            }
            ("/metrics", Err(status)) => (status, String::new()),
            _ => ("403 Forbidden", String::new()),
        };
        let _ = write!(
            stream,
            "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
    });
    let cluster =
        json!({"server": format!("https://127.0.0.1:{port}"), "certificate-authority": "ca.crt"});
    let config = json!({
        "current-context": "a", "clusters": [{"name": "a", "cluster": cluster}],
        "contexts": [{"name": "a", "context": {"cluster": "a"}}],
    });
    save(folder.path(), "config", &config);
    Guard::start(
        "",
        &[
            "--no-events",
            "--kubeconfig",
            folder.path().join("config").to_str().unwrap(),
        ],
    )
}

fn move_volume(guard: &Guard) -> Value {
    let volume = |zone| {
        let term =
            json!({"matchExpressions": [{"key": "zone", "operator": "In", "values": [zone]}]});
        json!({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}, "status": {"phase": "Bound"}})
    };
    guard.review(
        "/mutate",
        &review("v1", "PersistentVolume", &volume("a"), &volume("b")),
    )
}

#[test]
#[ignore = "needs a control plane"]
fn a_volumes_node_affinity_is_guarded_as_its_gate_says() {
    let metrics: Arc<str> = Cluster::start().get("/metrics").body["message"]
        .as_str()
        .unwrap()
        .into();

    let off = guard_with_gate(&metrics, Ok(0));
    eventually("the change is denied", || {
        move_volume(&off)["allowed"] == false
    });
    let status = &move_volume(&off)["status"];
    assert_eq!(
        (&status["code"], &status["reason"]),
        (&json!(403), &json!("Forbidden"))
    );
    assert_has(&status.to_string(), &["spec.nodeAffinity"]);

    let on = guard_with_gate(&metrics, Ok(1));
    eventually("the change draws no warning", || {
        move_volume(&on)["warnings"].is_null()
    });
    assert_eq!(move_volume(&on)["allowed"], true);

    let unknown = guard_with_gate(&metrics, Err("403 Forbidden"));
    eventually("the log says why", || {
        unknown
            .process
            .log()
            .contains("cannot read the feature gates")
    });
    let answer = move_volume(&unknown);
    assert_eq!(answer["allowed"], true);
    assert_has(
        &answer["warnings"].to_string(),
        &["spec.nodeAffinity", "unless a feature gate allows it"],
    );
}
