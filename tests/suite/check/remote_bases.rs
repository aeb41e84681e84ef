//! Remote bases, from a Git repository and a web server that one server on loopback plays.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::pull_request::{PullRequest, claim};
use crate::support::assert_has;
use crate::support::mock::{Request, serve};

const CLASS_CHANGES: [&str; 2] = [
    "immutable-field: PersistentVolumeClaim shop/store",
    "spec.storageClassName",
];

/// Has a repository whose tag v2.0.0 changes the class of the PVC in v1.0.0, and the same PVCs as files.
struct Server {
    address: String,
    requests: Arc<AtomicUsize>,
    repository: PullRequest,
}

impl Server {
    fn start() -> Self {
        let repository = PullRequest::new(
            &[
                ("deploy/kustomization.yaml", "resources: [../store.yaml]"),
                ("store.yaml", &claim("store", "quick")),
            ],
            &[("store.yaml", &claim("store", "slow"))],
        );
        repository.git("tag v1.0.0 base");
        repository.git("tag -a -m release v2.0.0");

        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            address: listener.local_addr().unwrap().to_string(),
            requests: Arc::default(),
            repository,
        };
        let requests = server.requests.clone();
        let folder = server.repository.path().to_owned();
        serve(listener, move |stream| {
            if let Some(request) = Request::read(&stream) {
                requests.fetch_add(1, Ordering::Relaxed);
                answer(&request, &folder, stream);
            }
        });
        server
    }

    fn requests(&self) -> usize {
        self.requests.load(Ordering::Relaxed)
    }

    fn kustomization(&self, location: &str) -> String {
        format!(
            "{{namespace: shop, resources: ['http://{}/{location}']}}",
            self.address
        )
    }

    fn change(&self, old: &str, new: &str) -> PullRequest {
        PullRequest::new(
            &[("app/kustomization.yaml", &self.kustomization(old))],
            &[("app/kustomization.yaml", &self.kustomization(new))],
        )
    }

    fn upgrade(&self) -> PullRequest {
        self.change(
            "team/db.git//deploy?ref=v1.0.0",
            "team/db.git//deploy?ref=v2.0.0",
        )
    }
}

fn answer(request: &Request, repository: &Path, mut stream: TcpStream) {
    let mut length = None;
    let (status, content_type, body) = match request.line.split(' ').nth(1).unwrap() {
        "/team/db.git/info/refs?service=git-upload-pack" => {
            let refs = upload_pack(repository, &["--advertise-refs"], "");
            (
                "200 OK",
                "advertisement",
                [b"001e# service=git-upload-pack\n0000", &refs[..]].concat(),
            )
        }
        "/team/db.git/git-upload-pack" => (
            "200 OK",
            "result",
            upload_pack(repository, &[], &request.body),
        ),
        "/v1.0.0/store.yaml" => ("200 OK", "", claim("store", "quick").into()),
        "/v2.0.0/store.yaml" => ("200 OK", "", claim("store", "slow").into()),
        "/v3.0.0/store.yaml" => {
            length = Some(1 << 30);
            ("200 OK", "", Vec::new())
        }
        _ => ("404 Not Found", "", Vec::new()),
    };
    let head = format!(
        "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Type: application/x-git-upload-pack-{content_type}\r\n\
         Content-Length: {}\r\n\r\n",
        length.unwrap_or(body.len())
    );
    let _ = stream.write_all(&[head.as_bytes(), &body].concat());
}

fn upload_pack(repository: &Path, flags: &[&str], input: &str) -> Vec<u8> {
    let mut git = Command::new("git")
        .args(["upload-pack", "--stateless-rpc"])
        .args(flags)
        .arg(repository)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    git.stdin
        .take()
        .unwrap()
        .write_all(input.as_bytes())
        .unwrap();
    git.wait_with_output().unwrap().stdout
}

#[test]
#[ignore = "needs kustomize"]
fn a_pinned_base_or_file_is_fetched_once_and_compared() {
    let server = Server::start();
    for request in [
        server.upgrade(),
        server.change("v1.0.0/store.yaml", "v2.0.0/store.yaml"),
    ] {
        let before = server.requests();
        assert_has(
            &request.check(". --render --offline").ok(),
            &["is not in the cache", "Incomplete"],
        );
        assert_eq!(server.requests(), before);

        assert_has(&request.check(". --render").exits(1).stdout, &CLASS_CHANGES);
        let fetched = server.requests();
        for flags in [". --render", ". --render --offline"] {
            assert_has(&request.check(flags).exits(1).stdout, &CLASS_CHANGES);
        }
        assert_eq!(server.requests(), fetched);
    }
}

#[test]
#[ignore = "needs kustomize"]
fn an_upgrade_of_which_only_the_old_version_is_cached_is_no_removal() {
    let server = Server::start();
    let request = server.upgrade();
    request.check(". --render").exits(1);
    request.commit(&[(
        "app/kustomization.yaml",
        &server.kustomization("team/db.git//deploy?ref=v3.0.0"),
    )]);
    assert_has(&request.check(". --render --offline").ok(), &["Incomplete"]);

    let emptied = [
        ("app/kustomization.yaml", "resources: [a.yaml]"),
        ("app/a.yaml", &claim("a", "quick")),
    ];
    request.commit(&emptied);
    let said = request.check(". --render --offline").exits(1).stdout;
    assert_has(&said, &["data-deletion: PersistentVolumeClaim shop/store"]);
}

#[test]
#[ignore = "needs kustomize"]
fn a_clone_supplies_each_tag() {
    let server = Server::start();
    let source = format!(
        "http://{}/team/db={}",
        server.address,
        server.repository.path().display()
    );
    let outcome = server
        .upgrade()
        .check(&format!(". --render --git-source {source}"));
    assert_has(&outcome.exits(1).stdout, &CLASS_CHANGES);
    assert_eq!(server.requests(), 0);
}

#[test]
#[ignore = "needs kustomize"]
fn nothing_is_fetched_from_a_new_host_or_for_an_unchanged_application() {
    let server = Server::start();
    let kustomization = server.kustomization("team/db.git//deploy?ref=v1.0.0");
    let application = [("app/kustomization.yaml", &*kustomization)];
    let other = [
        ("other/kustomization.yaml", "resources: [a.yaml]"),
        ("other/a.yaml", &claim("a", "quick")),
    ];
    assert_has(
        &PullRequest::new(&application, &other)
            .check(". --render")
            .ok(),
        &["The change affects 1 of 2"],
    );

    let request = PullRequest::new(&other, &application);
    let flag = format!("--allow-host {}", server.address);
    assert_has(&request.check(". --render").ok(), &["warning: ", &flag]);
    assert_eq!(server.requests(), 0);
    let said = request.check(&format!(". --render --diff {flag}")).ok();
    assert_has(&said, &["PersistentVolumeClaim shop/store: created"]);
}

#[test]
#[ignore = "needs kustomize"]
fn a_base_that_is_missing_or_too_large_is_an_error_that_names_it() {
    let server = Server::start();
    for (location, reason) in [
        ("v3.0.0/store.yaml", "Maximum file size exceeded"),
        ("v4.0.0/store.yaml", "404"),
        ("team/db.git//deploy?ref=v9.0.0", "v9.0.0"),
    ] {
        let said = server
            .change("v1.0.0/store.yaml", location)
            .check(". --render")
            .exits(2)
            .stdout;
        assert_has(
            &said,
            &[&format!("cannot pull http://{}/", server.address), reason],
        );
    }
}
