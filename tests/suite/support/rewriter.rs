use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::TryFutureExt;
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::Authority;

/// Answers each body with JSON, over TLS and HTTP/1.1, until the runtime is dropped.
pub fn serve(
    runtime: &Runtime,
    port: u16,
    [certificate, key]: &[std::path::PathBuf; 2],
    answer: impl Fn(Bytes) -> Bytes + Clone + Send + Sync + 'static,
) {
    let service = hyper::service::service_fn(move |request: hyper::Request<Incoming>| {
        let (answer, head) = (
            answer.clone(),
            hyper::Response::builder().header("content-type", "application/json"),
        );
        request
            .into_body()
            .collect()
            .map_ok(move |body| head.body(Full::new(answer(body.to_bytes()))).unwrap())
    });
    let (chain, key) = (
        CertificateDer::from_pem_file(certificate).unwrap(),
        PrivateKeyDer::from_pem_file(key).unwrap(),
    );
    let tls = rustls::ServerConfig::builder_with_provider(super::certificates::provider())
        .with_safe_default_protocol_versions()
        .unwrap();
    let tls = tls
        .with_no_client_auth()
        .with_single_cert(vec![chain], key)
        .unwrap();
    let tls = tokio_rustls::TlsAcceptor::from(Arc::new(tls));
    let listener = runtime
        .block_on(tokio::net::TcpListener::bind(("127.0.0.1", port)))
        .unwrap();
    runtime.spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            stream.set_nodelay(true).unwrap();
            let (handshake, service) = (tls.accept(stream), service.clone());
            tokio::spawn(async move {
                let stream = TokioIo::new(handshake.await.ok()?);
                hyper_util::server::conn::auto::Builder::new(TokioExecutor::new())
                    .serve_connection(stream, service)
                    .await
                    .ok()
            });
        }
    });
}

/// A mutating webhook for the writes of one resource, and its registration. `respond` gives all but the uid.
pub fn webhook(
    name: &str,
    [group, resource]: [&str; 2],
    respond: impl Fn(&Value) -> Value + Clone + Send + Sync + 'static,
) -> (Runtime, Value) {
    let answer = move |body: Bytes| {
        let request = &serde_json::from_slice::<Value>(&body).unwrap()["request"];
        let mut response = respond(&request["object"]);
        response["uid"] = request["uid"].clone();
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
        review.to_string().into()
    };
    let (runtime, authority, folder, port) = (
        Runtime::new().unwrap(),
        Authority::new(),
        tempfile::tempdir().unwrap(),
        super::free_port(),
    );
    serve(
        &runtime,
        port,
        &authority.issue(folder.path(), "127.0.0.1"),
        answer,
    );
    let registration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration", "metadata": {"name": name},
        "webhooks": [{
            "name": format!("{name}.example.com"), "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "rules": [{"operations": ["CREATE", "UPDATE"], "apiGroups": [group], "apiVersions": ["v1"], "resources": [resource]}],
            "clientConfig": {"url": format!("https://127.0.0.1:{port}/"), "caBundle": BASE64_STANDARD.encode(authority.pem())},
        }],
    });
    (runtime, registration)
}

pub const MIRROR: &str = "mirror/";

/// Gives a Job's image this prefix in place of the mirror's.
pub fn image_rewriter(prefix: &'static str) -> (Runtime, Value) {
    webhook("images", ["batch", "jobs"], move |job| {
        let path = "/spec/template/spec/containers/0/image";
        let image = job
            .pointer(path)
            .unwrap()
            .as_str()
            .unwrap()
            .trim_start_matches(MIRROR);
        let patch = json!([{"op": "replace", "path": path, "value": format!("{prefix}{image}")}])
            .to_string();
        json!({"allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch)})
    })
}
