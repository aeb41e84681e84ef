//! Tells which row of the table a write breaks. That takes the review as the API server sends it, with its defaults.

use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use gitops_guard::unstable::Row;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::UNGUARDED;
use crate::support::{Authority, Cluster, eventually, free_port, rewriter};

/// A webhook that allows each unguarded write, and keeps its review.
pub struct Recorder {
    last: Arc<Mutex<Option<String>>>,
    minor: u16,
    _server: Runtime,
}

impl Recorder {
    pub fn register(cluster: &Cluster) -> Self {
        let (last, server) = (
            Arc::<Mutex<Option<String>>>::default(),
            Runtime::new().unwrap(),
        );
        let kept = last.clone();
        let record = move |body: hyper::body::Bytes| {
            let review = String::from_utf8(body.into()).unwrap();
            let response = json!({"uid": serde_json::from_str::<Value>(&review).unwrap()["request"]["uid"], "allowed": true});
            *kept.lock().unwrap() = Some(review);
            let answer = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
            answer.to_string().into()
        };
        let (authority, folder, port) =
            (Authority::new(), tempfile::tempdir().unwrap(), free_port());
        rewriter::serve_json(
            &server,
            port,
            &authority.certify(folder.path(), "127.0.0.1"),
            record,
        );
        cluster.apply(&json!({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": "recorder"},
            "webhooks": [{
                "name": "recorder.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
                "rules": [{"operations": ["CREATE", "UPDATE"], "apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"]}],
                "matchConditions": [{"name": "unguarded", "expression": "'unguarded' in request.userInfo.groups"}],
                "clientConfig": {"url": format!("https://127.0.0.1:{port}/"), "caBundle": BASE64_STANDARD.encode(authority.pem())},
            }],
        }));
        eventually("the recorder is called", || {
            cluster.probe(UNGUARDED);
            last.lock().unwrap().take().is_some()
        });
        Self {
            last,
            minor: cluster.minor.try_into().unwrap(),
            _server: server,
        }
    }

    /// The row that the last write broke, if it broke no other. Only then does a refusal vouch for the row.
    pub fn take_sole_row(&self) -> Option<Row> {
        let review = self.last.lock().unwrap().take()?;
        <[Row; 1]>::try_from(Row::broken_by(&review, self.minor).unwrap())
            .ok()
            .map(|[row]| row)
    }
}
