//! Charts from a Helm repository and an OCI registry, which one server on loopback plays.

use std::collections::HashMap;
use std::io::Write;
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::pull_request::{CHART, PullRequest, application, release};
use crate::support::mock::{Request, serve};
use crate::support::{assert_has, run, save, tool};

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

/// Has the chart `db`, whose version 2.0.0 changes the class of its claim.
struct Server {
    address: String,
    requests: Arc<AtomicUsize>,
    /// Of the manifest of each version.
    digests: Vec<String>,
}

fn digest(bytes: &[u8]) -> String {
    Sha256::digest(bytes)
        .iter()
        .fold("sha256:".to_owned(), |text, byte| {
            format!("{text}{byte:02x}")
        })
}

fn package(version: &str, class: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    CHART
        .iter()
        .for_each(|(name, text)| save(folder.path(), name, &text.replace("quick", class)));
    run(
        tool("helm", None).current_dir(folder.path()).args([
            "package",
            "chart",
            "--version",
            version,
        ]),
        "",
    )
    .ok();
    std::fs::read(folder.path().join(format!("db-{version}.tgz"))).unwrap()
}

impl Server {
    fn start() -> Self {
        let (mut pages, mut entries, mut digests) =
            (HashMap::<String, Vec<u8>>::new(), Vec::new(), Vec::new());
        for (version, class) in [("1.0.0", "quick"), ("2.0.0", "slow")] {
            let (archive, name) = (package(version, class), format!("db-{version}.tgz"));
            let about =
                json!({"apiVersion": "v2", "name": "db", "version": version, "urls": [name]});
            pages.insert(format!("/{name}"), archive.clone());
            let mut blob = |kind: &str, bytes: Vec<u8>| {
                let descriptor = json!({"mediaType": format!("application/vnd.cncf.helm.{kind}"), "digest": digest(&bytes), "size": bytes.len()});
                pages.insert(format!("/v2/charts/db/blobs/{}", digest(&bytes)), bytes);
                descriptor
            };
            let (config, layer) = (
                blob("config.v1+json", about.to_string().into()),
                blob("chart.content.v1.tar+gzip", archive),
            );
            let manifest =
                json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": [layer]}).to_string();
            for reference in [version, &digest(manifest.as_bytes())] {
                pages.insert(
                    format!("/v2/charts/db/manifests/{reference}"),
                    manifest.clone().into(),
                );
            }
            digests.push(digest(manifest.as_bytes()));
            entries.push(about);
        }
        let mut add =
            |path: &str, page: Value| pages.insert(path.to_owned(), page.to_string().into());
        add(
            "/index.yaml",
            json!({"apiVersion": "v1", "entries": {"db": entries}}),
        );
        add(
            "/v2/charts/db/tags/list",
            json!({"name": "charts/db", "tags": ["1.0.0", "2.0.0"]}),
        );

        let (listener, requests) = (
            TcpListener::bind("127.0.0.1:0").unwrap(),
            Arc::<AtomicUsize>::default(),
        );
        let server = Self {
            address: listener.local_addr().unwrap().to_string(),
            requests: requests.clone(),
            digests,
        };
        serve(listener, move |mut stream| {
            let Some(request) = Request::read(&stream) else {
                return;
            };
            requests.fetch_add(1, Ordering::Relaxed);
            let page = pages.get(request.line.split([' ', '?']).nth(1).unwrap());
            let (status, body) = page.map_or(("404 Not Found", &[][..]), |page| ("200 OK", page));
            let head = format!(
                "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Type: {MANIFEST}\r\nDocker-Content-Digest: {}\r\n\
                 Content-Length: {}\r\n\r\n",
                digest(body),
                body.len()
            );
            let _ = stream.write_all(
                &[
                    head.as_bytes(),
                    if request.line.starts_with("HEAD") {
                        &[]
                    } else {
                        body
                    },
                ]
                .concat(),
            );
        });
        server
    }

    fn helm_release(&self, scheme: &str, version: &str) -> String {
        let chart = format!(
            "chart: {{spec: {{chart: db, version: '{version}', sourceRef: {{kind: HelmRepository, name: a}}}}}}"
        );
        let url = format!(
            "{scheme}://{}{}",
            self.address,
            if scheme == "oci" { "/charts" } else { "" }
        );
        release(&chart, "") + &source("HelmRepository", &url, "")
    }

    fn oci_reference(&self, reference: &str) -> String {
        let url = format!("oci://{}/charts/db", self.address);
        release("chartRef: {kind: OCIRepository, name: a}", "")
            + &source("OCIRepository", &url, &format!("ref: {{{reference}}}"))
    }
}

fn source(kind: &str, url: &str, more: &str) -> String {
    format!(
        "---\napiVersion: source.toolkit.fluxcd.io/v1\nkind: {kind}\nmetadata: {{name: a, namespace: shop}}\n\
         spec: {{url: '{url}', insecure: true, {more}}}\n"
    )
}

fn upgrade([old, new]: &[String; 2]) -> PullRequest {
    PullRequest::new(&[("db.yaml", old)], &[("db.yaml", new)])
}

#[test]
#[ignore = "needs Helm and kustomize"]
fn an_upgrade_of_a_remote_chart_is_compared() {
    let server = Server::start();
    let argo = |version| {
        application(
            "shop",
            &format!(
                "source: {{repoURL: 'http://{}', chart: db, targetRevision: {version}}}",
                server.address
            ),
        )
    };
    for (versions, line) in [
        (
            ["1.0.0", "2.0.0"].map(|version| server.helm_release("http", version)),
            5,
        ),
        (
            ["1.x", ">=1.0.0"].map(|range| server.helm_release("http", range)),
            5,
        ),
        (
            ["1.0.0", "2.x"].map(|version| server.helm_release("oci", version)),
            5,
        ),
        (
            ["tag: 1.0.0", "semver: ^2"].map(|reference| server.oci_reference(reference)),
            11,
        ),
        (
            [0, 1]
                .map(|index| server.oci_reference(&format!("digest: '{}'", server.digests[index]))),
            11,
        ),
        (["1.0.0", "2.0.0"].map(argo), 6),
    ] {
        let expected =
            format!("db.yaml:{line} immutable-field claim shop/store spec.storageClassName");
        assert_eq!(
            upgrade(&versions).findings(". --render"),
            [expected],
            "{}",
            versions[1]
        );
    }
}

#[test]
#[ignore = "needs Helm and kustomize"]
fn a_pinned_chart_is_pulled_once_and_a_missing_one_is_no_deletion() {
    let server = Server::start();
    let requests = || server.requests.load(Ordering::Relaxed);
    let request = upgrade(&["1.0.0", "2.0.0"].map(|version| server.helm_release("http", version)));
    assert_has(
        &request.check(". --render --offline").ok(),
        &["is not in the cache", "1 could not be rendered"],
    );
    assert_eq!(requests(), 0);
    request.check(". --render").exits(1);
    let pulled = requests();
    request.check(". --render").exits(1);
    request.check(". --render --offline").exits(1);
    assert_eq!(requests(), pulled);

    request.commit(&[(
        "db.yaml",
        &server
            .helm_release("http", "3.0.0")
            .replace("http://", "http://user:hunter2@"),
    )]);
    let said = request.check(". --render").exits(2).stdout;
    assert!(
        said.contains("cannot pull the chart db")
            && said.contains("Failed with 1 error.")
            && !said.contains("hunter2"),
        "{said}"
    );
}

#[test]
#[ignore = "needs Helm and kustomize"]
fn a_host_that_the_base_does_not_use_needs_the_flag() {
    let server = Server::start();
    // An address in an application's own settings is no source.
    let settings = format!(
        "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: a}}, data: {{url: 'http://{}'}}}}",
        server.address
    );
    let request = PullRequest::new(
        &[("a.yaml", &settings)],
        &[("db.yaml", &server.helm_release("http", "1.0.0"))],
    );
    let flag = format!("--allow-host {}", server.address);
    for other_host in ["", "--allow-host 127.0.0.1:1"] {
        assert_has(
            &request.check(&format!(". --render {other_host}")).ok(),
            &["warning: ", &flag, "Incomplete"],
        );
    }
    assert_eq!(server.requests.load(Ordering::Relaxed), 0);
    assert_has(
        &request.check(&format!(". --render {flag}")).ok(),
        &["The change affects 1 of 1 application"],
    );
}

#[test]
#[ignore = "needs Helm and kustomize"]
fn a_chart_can_be_put_into_the_cache_by_hand() {
    let server = Server::start();
    let request = upgrade(&["1.0.0", "2.0.0"].map(|version| server.helm_release("http", version)));
    let cache = tempfile::tempdir().unwrap();
    for version in ["1.0.0", "2.0.0"] {
        let mut pull = tool("helm", None);
        pull.args([
            "pull",
            "db",
            "--repo",
            &format!("http://{}", server.address),
            "--version",
            version,
        ])
        .args(["--untar", "--untardir"])
        .arg(cache.path().join("manual").join(version));
        run(&mut pull, "").ok();
    }
    assert_eq!(
        request.findings(&format!(
            ". --render --offline --chart-cache {}",
            cache.path().display()
        )),
        ["db.yaml:5 immutable-field claim shop/store spec.storageClassName"]
    );
}
