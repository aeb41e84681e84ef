//! Commands find and reach a cluster as kubectl does. Each test plays the servers itself.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use rcgen::{BasicConstraints, CertificateParams, ExtendedKeyUsagePurpose, IsCa, KeyPair};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::mock::{self, Request};
use crate::support::{Authority, CertificateFiles, Outcome, assert_has, program, run, save, tool};

/// Neither Go nor the program takes this for loopback, so `HTTPS_PROXY` applies. Linux connects it to loopback.
const ELSEWHERE: &str = "0.0.0.0";

/// An API server with nothing installed, which is also an identity provider.
struct Site {
    folder: TempDir,
    port: u16,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Site {
    fn start() -> Self {
        Self::serving(|folder| Authority::new().certify(folder, "127.0.0.1"))
    }

    /// `issue` gives the files of the certificate and its key, and leaves `ca.crt` in the folder.
    fn serving(issue: impl FnOnce(&Path) -> CertificateFiles) -> Self {
        let (folder, requests) = (
            tempfile::tempdir().unwrap(),
            Arc::<Mutex<Vec<Request>>>::default(),
        );
        let seen = requests.clone();
        let port = mock::serve_certified(&issue(folder.path()), move |port, stream| {
            let Some(request) = Request::read(&mut *stream) else {
                return;
            };
            let answer = match request.line.split(' ').nth(1).unwrap() {
                "/.well-known/openid-configuration" => {
                    json!({"token_endpoint": format!("https://127.0.0.1:{port}/token")})
                }
                "/token" => {
                    json!({"access_token": "a", "id_token": id_token("fresh", 4_000_000_000), "refresh_token": "second"})
                }
                _ => json!({"metadata": {}, "items": []}),
            };
            seen.lock().unwrap().push(request);
            let (answer, head) = (
                answer.to_string(),
                "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: application/json",
            );
            let _ = write!(
                stream,
                "{head}\r\nContent-Length: {}\r\n\r\n{answer}",
                answer.len()
            );
        });
        Self {
            folder,
            port,
            requests,
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes the file `config`.
    fn configure(&self, host: &str, proxy_url: &str, user: &Value) {
        let cluster = json!({
            "server": format!("https://{host}:{}", self.port), "tls-server-name": "127.0.0.1",
            "certificate-authority": "ca.crt", "proxy-url": proxy_url,
        });
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "a",
            "clusters": [{"name": "a", "cluster": cluster}], "users": [{"name": "a", "user": user}],
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        });
        save(self.folder.path(), "config", &config);
    }

    fn run(&self, mut command: Command, variables: &[(&str, &str)]) -> Outcome {
        command
            .env_clear()
            .current_dir(self.folder.path())
            .env("HOME", self.folder.path());
        run(
            command
                .env("PATH", "/nonexistent")
                .env("KUBECONFIG", "config")
                .envs(variables.iter().copied()),
            "",
        )
    }

    fn doctor(&self, variables: &[(&str, &str)]) -> Outcome {
        let mut doctor = program();
        doctor.arg("doctor");
        self.run(doctor, variables)
    }

    /// Gives the `Authorization` header that the API server got.
    #[track_caller]
    fn connect(&self, variables: &[(&str, &str)]) -> String {
        assert_has(
            &self.doctor(variables).exits(1).stdout,
            &["the MutatingWebhookConfiguration is missing"],
        );
        self.requests
            .lock()
            .unwrap()
            .last()
            .unwrap()
            .header("authorization")
            .to_owned()
    }

    fn kubectl(&self, variables: &[(&str, &str)]) -> Outcome {
        let mut kubectl = tool("kubectl", None);
        kubectl.args(["get", "--raw=/version"]);
        self.run(kubectl, variables)
    }

    fn oidc_user(&self, id_token: &str) -> Value {
        json!({"auth-provider": {"name": "oidc", "config": {
            "idp-issuer-url": format!("https://127.0.0.1:{}", self.port), "idp-certificate-authority": self.path("ca.crt"),
            "client-id": "a", "id-token": id_token, "refresh-token": "first",
        }}})
    }

    fn refreshes(&self) -> usize {
        self.requests
            .lock()
            .unwrap()
            .iter()
            .filter(|request| request.body.contains("refresh_token=first"))
            .count()
    }
}

fn id_token(subject: &str, expiry: u64) -> String {
    format!(
        "e30.{}.c2ln",
        BASE64_URL_SAFE_NO_PAD.encode(json!({"sub": subject, "exp": expiry}).to_string())
    )
}

/// Speaks CONNECT and SOCKS5, and leads to one port on loopback whatever it is asked for.
struct Proxy {
    address: String,
    /// For each tunnel, its `Proxy-Authorization`, or `socks5`.
    tunnels: Arc<Mutex<Vec<String>>>,
}

impl Proxy {
    fn to(port: u16) -> Self {
        let (listener, tunnels) = (
            TcpListener::bind("127.0.0.1:0").unwrap(),
            Arc::<Mutex<Vec<String>>>::default(),
        );
        let proxy = Self {
            address: listener.local_addr().unwrap().to_string(),
            tunnels: tunnels.clone(),
        };
        mock::serve(listener, move |mut client| {
            let mut reader = BufReader::new(client.try_clone().unwrap());
            let (tunnel, granted) = if reader.fill_buf().unwrap()[0] == 5 {
                reader.read_exact(&mut [0; 3]).unwrap();
                client.write_all(&[5, 0]).unwrap();
                reader.read_exact(&mut [0; 10]).unwrap();
                ("socks5".to_owned(), &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0][..])
            } else {
                let request = Request::read(&mut reader).unwrap();
                (
                    request.header("proxy-authorization").to_owned(),
                    &b"HTTP/1.1 200 OK\r\n\r\n"[..],
                )
            };
            tunnels.lock().unwrap().push(tunnel);
            client.write_all(granted).unwrap();
            let server = TcpStream::connect(("127.0.0.1", port)).unwrap();
            std::thread::scope(|scope| {
                scope.spawn(|| std::io::copy(&mut reader, &mut &server));
                let _ = std::io::copy(&mut &server, &mut client);
                let _ = client.shutdown(std::net::Shutdown::Both);
            });
        });
        proxy
    }

    fn last_tunnel(&self) -> Option<String> {
        std::mem::take(&mut *self.tunnels.lock().unwrap()).pop()
    }
}

#[test]
#[ignore = "needs kubectl"]
fn a_proxy_is_used_exactly_when_kubectl_uses_it() {
    let site = Site::start();
    let proxy = Proxy::to(site.port);
    let [http, with_password, socks] = ["http://", "http://jo:p%40ss@", "socks5://"]
        .map(|start| format!("{start}{}", proxy.address));
    let basic = format!("Basic {}", BASE64_STANDARD.encode("jo:p@ss"));
    for (host, proxy_url, variables, tunnel) in [
        (ELSEWHERE, "", &[("HTTPS_PROXY", &*http)][..], Some("")),
        (ELSEWHERE, "", &[("https_proxy", &proxy.address)], Some("")),
        (
            ELSEWHERE,
            "",
            &[("HTTPS_PROXY", &with_password)],
            Some(&*basic),
        ),
        (
            ELSEWHERE,
            "",
            &[
                ("HTTPS_PROXY", &http),
                ("NO_PROXY", "example.com, 0.0.0.0/8"),
            ],
            None,
        ),
        (
            ELSEWHERE,
            "",
            &[("HTTPS_PROXY", &http), ("no_proxy", "*")],
            None,
        ),
        (
            ELSEWHERE,
            "",
            &[("ALL_PROXY", &http), ("HTTP_PROXY", &http)],
            None,
        ),
        ("127.0.0.1", "", &[("HTTPS_PROXY", &http)], None),
        (
            "127.0.0.1",
            &with_password,
            &[("HTTPS_PROXY", &socks), ("NO_PROXY", "127.0.0.1")],
            Some(&basic),
        ),
        ("127.0.0.1", &socks, &[], Some("socks5")),
    ] {
        site.configure(host, proxy_url, &json!({"token": "a"}));
        site.kubectl(variables).ok();
        assert_eq!(
            proxy.last_tunnel().as_deref(),
            tunnel,
            "kubectl: {host} {proxy_url} {variables:?}"
        );
        assert_eq!(site.connect(variables), "Bearer a");
        assert_eq!(
            proxy.last_tunnel().as_deref(),
            tunnel,
            "{host} {proxy_url} {variables:?}"
        );
    }
}

/// A server whose certificate is a CA's for 127.0.0.1, and is also its `ca.crt`.
fn site_with_its_own_ca(change: fn(&mut CertificateParams)) -> Site {
    let site = Site::serving(|folder| {
        let (mut params, key) = (
            CertificateParams::new(["127.0.0.1".into()]).unwrap(),
            KeyPair::generate().unwrap(),
        );
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        change(&mut params);
        save(folder, "ca.crt", &params.self_signed(&key).unwrap().pem());
        save(folder, "ca.key", &key.serialize_pem());
        CertificateFiles {
            certificate: folder.join("ca.crt"),
            key: folder.join("ca.key"),
        }
    });
    site.configure("127.0.0.1", "", &json!({"token": "a"}));
    site
}

#[test]
#[ignore = "needs kubectl"]
fn a_server_that_serves_its_own_ca_is_trusted_exactly_when_kubectl_trusts_it() {
    let site = site_with_its_own_ca(|_| ());
    site.kubectl(&[]).ok();
    assert_eq!(site.connect(&[]), "Bearer a");

    let impostor = site_with_its_own_ca(|_| ());
    std::fs::copy(site.path("ca.crt"), impostor.path("ca.crt")).unwrap();
    for (site, cause) in [
        (
            impostor,
            "only if the kubeconfig trusts this very certificate",
        ),
        (
            site_with_its_own_ca(|params| params.subject_alt_names.clear()),
            "it names the server",
        ),
        (
            site_with_its_own_ca(|params| params.not_after = rcgen::date_time_ymd(2001, 1, 1)),
            "Expired",
        ),
        (
            site_with_its_own_ca(|params| params.not_before = rcgen::date_time_ymd(3001, 1, 1)),
            "NotValidYet",
        ),
        (
            site_with_its_own_ca(|params| {
                params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
            }),
            "InvalidPurpose",
        ),
    ] {
        assert_has(&site.kubectl(&[]).exits(1).stderr, &["x509"]);
        assert_has(&site.doctor(&[]).exits(2).stderr, &[cause]);
        assert!(site.requests.lock().unwrap().is_empty());
    }
}

#[test]
fn a_bad_proxy_is_named_without_its_password() {
    let site = Site::start();
    for (proxy_url, https_proxy, cause) in [
        (
            "ftp://jo:hunter2@127.0.0.1:1",
            "",
            "the kubeconfig's proxy-url must start with http://",
        ),
        (
            "",
            "ftp://jo:hunter2@127.0.0.1:1",
            "HTTPS_PROXY must start with http://",
        ),
        (
            "",
            "http://jo:hunter2 @127.0.0.1:1",
            "failed to parse proxy url",
        ),
        (
            "",
            &format!(
                "http://jo:hunter2@127.0.0.1:{}",
                crate::support::free_port()
            ),
            "tunnel",
        ),
    ] {
        site.configure(ELSEWHERE, proxy_url, &json!({"token": "a"}));
        let error = site.doctor(&[("HTTPS_PROXY", https_proxy)]).exits(2).stderr;
        assert!(
            error.contains(cause) && !error.contains("hunter2"),
            "{error}"
        );
    }
}

#[test]
fn the_files_of_kubeconfig_are_merged_and_may_be_missing() {
    let site = Site::start();
    site.configure("127.0.0.1", "", &json!({"token": "last"}));
    save(site.folder.path(), "empty", &"");
    save(
        site.folder.path(),
        "user",
        &"current-context: ''\nusers: [{name: a, user: {token: first}}]",
    );
    save(
        site.folder.path(),
        "broken",
        &"users: [{user: {token: hunter2",
    );
    assert_eq!(
        site.connect(&[("KUBECONFIG", "missing:config")]),
        "Bearer last"
    );
    assert_eq!(
        site.connect(&[("KUBECONFIG", ":empty:user:config:missing/too")]),
        "Bearer first"
    );

    let error = |list| site.doctor(&[("KUBECONFIG", list)]).exits(2).stderr;
    assert_eq!(
        error("broken:config"),
        "error: cannot read the kubeconfig broken: it is not a valid kubeconfig\n"
    );
    assert_has(
        &error("missing"),
        &[
            "no kubeconfig exists",
            "set KUBECONFIG or pass --kubeconfig",
        ],
    );

    save(
        site.folder.path(),
        ".kube/ca.crt",
        &std::fs::read_to_string(site.path("ca.crt")).unwrap(),
    );
    std::fs::rename(site.path("config"), site.path(".kube/config")).unwrap();
    assert_eq!(site.connect(&[("KUBECONFIG", "")]), "Bearer last");
}

#[test]
fn an_oidc_token_is_sent_and_refreshed_once_it_has_expired() {
    let (site, valid) = (Site::start(), id_token("valid", 4_000_000_000));
    site.configure("127.0.0.1", "", &site.oidc_user(&valid));
    assert_eq!(
        (site.connect(&[]), site.refreshes()),
        (format!("Bearer {valid}"), 0)
    );

    site.configure("127.0.0.1", "", &site.oidc_user(&id_token("expired", 1)));
    let sent = site.connect(&[("SSL_CERT_FILE", "ca.crt")]);
    assert_eq!(
        (sent, site.refreshes()),
        (format!("Bearer {}", id_token("fresh", 4_000_000_000)), 1)
    );
}

#[test]
#[ignore = "needs kubectl"]
fn a_refresh_token_that_works_once_is_not_lost() {
    let (site, kubectl) = (
        Site::start(),
        PathBuf::from(tool("kubectl", None).get_program()),
    );
    site.configure("127.0.0.1", "", &site.oidc_user(&id_token("expired", 1)));
    let sent = site.connect(&[("PATH", kubectl.parent().unwrap().to_str().unwrap())]);
    assert_eq!(
        (sent, site.refreshes()),
        (format!("Bearer {}", id_token("fresh", 4_000_000_000)), 1)
    );
    assert_has(
        &std::fs::read_to_string(site.path("config")).unwrap(),
        &["refresh-token: second"],
    );
}
