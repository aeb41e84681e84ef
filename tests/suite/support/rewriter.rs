//! Other people's admission webhooks, for the tests of how the guard behaves beside them.

use base64::prelude::{BASE64_STANDARD, Engine};
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;

use super::{Authority, CertificateFiles, free_port};

/// The prefix of an image that is pulled from a registry's mirror.
pub const MIRROR: &str = "mirror/";

/// Serves HTTPS until `runtime` is dropped. `answer` turns the body of each request into a JSON body.
pub fn serve_json(
    runtime: &Runtime,
    port: u16,
    files: &CertificateFiles,
    answer: impl Fn(Bytes) -> Bytes + Clone + Send + Sync + 'static,
) {
    let tls = TlsAcceptor::from(files.server_config());
    let listener = runtime
        .block_on(TcpListener::bind(("127.0.0.1", port)))
        .unwrap();
    runtime.spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(serve_connection(stream, tls.clone(), answer.clone()));
        }
    });
}

async fn serve_connection(
    stream: TcpStream,
    tls: TlsAcceptor,
    answer: impl Fn(Bytes) -> Bytes + Clone + Send + Sync + 'static,
) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    stream.set_nodelay(true)?;
    let stream = tls.accept(stream).await?;
    let service = hyper::service::service_fn(move |request| respond(request, answer.clone()));
    auto::Builder::new(TokioExecutor::new())
        .serve_connection(TokioIo::new(stream), service)
        .await
}

async fn respond(
    request: Request<Incoming>,
    answer: impl Fn(Bytes) -> Bytes,
) -> hyper::Result<Response<Full<Bytes>>> {
    let body = request.into_body().collect().await?.to_bytes();
    let response = Response::builder()
        .header("content-type", "application/json")
        .body(Full::new(answer(body)));
    Ok(response.unwrap())
}

/// The objects whose writes a webhook is sent.
#[derive(Clone, Copy)]
pub struct Resource<'a> {
    pub group: &'a str,
    pub plural: &'a str,
}

/// Starts a mutating webhook. `respond` gets the written object, and gives the review's `response` without its uid.
///
/// Returns the runtime, which serves the webhook until it is dropped, and the configuration that the test must apply.
pub fn mutating_webhook(
    name: &str,
    resource: Resource,
    respond: impl Fn(&Value) -> Value + Clone + Send + Sync + 'static,
) -> (Runtime, Value) {
    let authority = Authority::new();
    let folder = tempfile::tempdir().unwrap();
    let files = authority.certify(folder.path(), "127.0.0.1");
    let port = free_port();
    let runtime = Runtime::new().unwrap();
    serve_json(&runtime, port, &files, move |body| {
        answer_review(&body, &respond)
    });

    let registration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": name},
        "webhooks": [{
            "name": format!("{name}.example.com"),
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "rules": [{
                "operations": ["CREATE", "UPDATE"],
                "apiGroups": [resource.group],
                "apiVersions": ["v1"],
                "resources": [resource.plural],
            }],
            "clientConfig": {
                "url": format!("https://127.0.0.1:{port}/"),
                "caBundle": BASE64_STANDARD.encode(authority.pem()),
            },
        }],
    });
    (runtime, registration)
}

fn answer_review(body: &[u8], respond: impl Fn(&Value) -> Value) -> Bytes {
    let review: Value = serde_json::from_slice(body).unwrap();
    let request = &review["request"];
    let mut response = respond(&request["object"]);
    response["uid"] = request["uid"].clone();
    let answer = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
    answer.to_string().into()
}

/// A [`mutating_webhook`] that takes [`MIRROR`] off the front of a Job's image, and puts `prefix` there.
pub fn image_rewriter(prefix: &'static str) -> (Runtime, Value) {
    const IMAGE: &str = "/spec/template/spec/containers/0/image";
    let jobs = Resource {
        group: "batch",
        plural: "jobs",
    };
    mutating_webhook("images", jobs, move |job| {
        let image = job.pointer(IMAGE).unwrap().as_str().unwrap();
        let rewritten = format!("{prefix}{}", image.trim_start_matches(MIRROR));
        let patch = json!([{"op": "replace", "path": IMAGE, "value": rewritten}]);
        let encoded = BASE64_STANDARD.encode(patch.to_string());
        json!({"allowed": true, "patchType": "JSONPatch", "patch": encoded})
    })
}
