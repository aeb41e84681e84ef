//! `serve` with no cluster. The tests call the webhook themselves, as an API server would.

use std::os::unix::fs::symlink;
use std::process::Command;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::{
    Authority, Guard, Outcome, Process, assert_has, client_trusting, eventually, free_port,
    good_review, program, review, run, save, yaml_documents,
};

/// Posts a review that needs a repair to `/mutate`.
fn curl(guard: &Guard, flags: &[&str]) -> Outcome {
    let mut curl = Command::new("curl");
    curl.args(["-sS", "--noproxy", "*", "--data-binary", "@-", "--cacert"])
        .arg(guard.folder.path().join("ca.crt"));
    run(
        curl.args(flags).arg(format!("{}/mutate", guard.url)),
        good_review(),
    )
}

#[test]
fn runs_with_a_development_certificate_and_prints_its_registration() {
    let port = free_port();
    let mut command = program();
    command
        .env("GITOPS_GUARD_LISTEN", format!("127.0.0.1:{port}"))
        .env("GITOPS_GUARD_METRICS_LISTEN", "127.0.0.1:0");
    let mut server = Process::start(command.args(["serve", "--log-level=error"]));
    eventually("it prints both configurations", || {
        server.log().matches("caBundle").count() == 2
    });
    let client = &yaml_documents::<Value>(&server.log())[0]["webhooks"][0]["clientConfig"];
    let ca_bundle = BASE64_STANDARD.decode(client["caBundle"].as_str().unwrap());
    let answer = client_trusting(&ca_bundle.unwrap())
        .post(client["url"].as_str().unwrap())
        .send(good_review());
    let answer = answer.unwrap().body_mut().read_to_string().unwrap();
    assert_has(&answer, &["JSONPatch"]);
    server.kill();
}

#[test]
fn speaks_both_versions_of_http() {
    let guard = Guard::start("", &[]);
    for (flag, version) in [("--http1.1", "}1.1"), ("--http2", "}2")] {
        let answer = curl(&guard, &[flag, "-w", "%{http_version}"]).ok();
        assert!(
            answer.contains("JSONPatch") && answer.ends_with(version),
            "{answer}"
        );
    }
}

#[test]
fn takes_only_posts_to_its_paths() {
    let guard = Guard::start("", &[]);
    for (flags, expected) in [
        (["--request-target", "/validate?timeout=3s"], "200 "),
        (["--request-target", "/protect"], "200 "),
        (["--request-target", "/mutate/more"], "404 "),
        (["--request", "PUT"], "405 POST"),
    ] {
        // Over HTTP/2, an answer that comes before the whole body resets the stream, which curl can take for an error.
        let flags = [
            &flags[..],
            &["--http1.1"],
            &["-o", "/dev/null", "-w", "%{http_code} %header{allow}"],
        ]
        .concat();
        assert_eq!(curl(&guard, &flags).ok(), expected);
    }
}

#[test]
fn a_repair_leaves_a_warning_an_annotation_a_metric_and_a_log_line() {
    let guard = Guard::start("", &[]);
    let answer = guard.review("/mutate", &good_review());
    assert_eq!(
        (&answer["uid"], &answer["allowed"]),
        (&json!("d1e09f7b-b5cd-49fb-a1ab-59b2047aa8a1"), &json!(true))
    );
    assert_has(
        answer["warnings"][0].as_str().unwrap(),
        &[
            "gitops-guard: spec.volumeName",
            "PersistentVolumeClaim default/data",
        ],
    );
    assert_has(
        answer["auditAnnotations"]["omitted-field"]
            .as_str()
            .unwrap(),
        &["spec.volumeName", "spec.storageClassName"],
    );
    let series = r#"gitops_guard_findings_total{action="repaired",dry_run="true",manager="flux",operation="UPDATE",rule="omitted-field"}"#;
    assert_eq!(guard.count(series), 2);
    assert_eq!(
        guard.review("/validate", &good_review()),
        json!({"uid": answer["uid"], "allowed": true})
    );

    let logged_line = || {
        let mut lines = guard.log_lines().into_iter();
        lines.find(|line| line["field"] == "spec.volumeName")
    };
    eventually("it is logged", || logged_line().is_some());
    let line = logged_line().unwrap();
    assert_eq!(line["kind"], "PersistentVolumeClaim");
    assert_eq!(line["namespace"], "default");
    assert_eq!(line["name"], "data");
    assert_eq!(line["manager"], "flux");
    assert_eq!(line["owner"], "Application orders-prod");
    assert_eq!(line["action"], "repaired");
    assert_has(line["fix"].as_str().unwrap(), &["Git"]);

    for _ in 0..19 {
        guard.review("/mutate", &good_review());
    }
    assert_eq!(guard.count(series), 40);
    // Of the 20 reviews, the first five are logged. Each has four findings.
    assert_eq!(guard.count("gitops_guard_suppressed_logs_total"), 15 * 4);
}

#[test]
fn bad_input_is_named_and_a_strange_object_is_allowed() {
    let guard = Guard::start("", &[]);
    for (body, cause) in [
        (&b""[..], "the body is empty"),
        (
            b"{\"request\": tru}",
            "malformed JSON: expected true at byte 12",
        ),
        (b"\"\xff\"", "not UTF-8"),
        (b"{}", "has no request"),
        (b"{\"request\": {}}", "has no request.uid"),
        (
            b"{\"apiVersion\": \"admission.k8s.io/v1beta1\"}",
            "not an AdmissionReview of admission.k8s.io/v1",
        ),
    ] {
        let reply = guard.send("/mutate", body);
        assert_eq!(reply.code, 400, "{cause}");
        assert_has(&reply.body, &[cause]);
    }
    let strange = review(
        "v1",
        "PersistentVolumeClaim",
        &json!({"spec": {"volumeName": "a"}}),
        &json!({"spec": [1]}),
    );
    assert_eq!(
        guard.review("/mutate", &strange),
        json!({"uid": "1", "allowed": true})
    );
    let errors = |reason| guard.count(&format!("gitops_guard_errors_total{{reason=\"{reason}\""));
    assert_eq!(errors("bad_request"), 6);
    assert_eq!(errors("object"), 1);
}

/// Flux's delete of `live`.
fn delete_of(api_version: &str, kind: &str, live: &Value) -> Value {
    let mut delete = review(api_version, kind, live, &Value::Null);
    delete["request"]["operation"] = json!("DELETE");
    delete
}

fn delete_of_bound_claim() -> Value {
    let claim = json!({
        "metadata": {"namespace": "default", "name": "a"},
        "spec": {"volumeName": "pv"},
        "status": {"phase": "Bound"},
    });
    delete_of("v1", "PersistentVolumeClaim", &claim)
}

/// The log lines that reviews have caused so far. A repair is sent last, and its lines show that the log has caught up.
fn lines_about_reviews(guard: &Guard) -> Vec<Value> {
    guard.review("/mutate", &good_review());
    let is_about_repair = |line: &Value| line["name"] == "data";
    eventually("the repair is logged", || {
        guard.log_lines().iter().any(is_about_repair)
    });
    let mut lines = guard.log_lines();
    lines.retain(|line| line["message"] != "serving" && !is_about_repair(line));
    lines
}

/// The trash is switched off, so that the guard does not warn that it lacks a cluster.
const PROTECT: &str = "{deletions: {mode: protect}, trash: {enabled: false}}";

#[test]
fn protect_gives_the_refusal_of_validate_and_reports_nothing() {
    let guard = Guard::start(PROTECT, &[]);
    let at_protect = guard.review("/protect", &delete_of_bound_claim());
    assert_eq!(at_protect["status"]["code"], 403);
    assert_eq!(at_protect["status"]["reason"], "Forbidden");
    assert!(!guard.metrics().contains("gitops_guard_findings_total"));
    assert_eq!(guard.count("gitops_guard_data_protections_total"), 0);

    let at_validate = guard.review("/validate", &delete_of_bound_claim());
    let verdict = json!({"uid": "1", "allowed": false, "status": at_validate["status"]});
    assert_eq!(at_protect, verdict);
    assert_has(
        at_validate["warnings"][0].as_str().unwrap(),
        &["would destroy"],
    );
    assert_eq!(guard.count("gitops_guard_findings_total"), 1);
    assert_eq!(guard.count("gitops_guard_data_protections_total"), 1);
    assert_eq!(lines_about_reviews(&guard).len(), 1);
}

#[test]
fn protect_passes_in_silence_what_validate_warns_of() {
    let guard = Guard::start("{deletions: {mode: warn}, trash: {enabled: false}}", &[]);
    let at_protect = guard.review("/protect", &delete_of_bound_claim());
    assert_eq!(at_protect, json!({"uid": "1", "allowed": true}));
    let at_validate = guard.review("/validate", &delete_of_bound_claim());
    assert_has(
        at_validate["warnings"][0].as_str().unwrap(),
        &["would destroy"],
    );
}

#[test]
fn a_refused_dry_run_counts_as_a_protection_only_if_it_is_an_update() {
    let guard = Guard::start(PROTECT, &[]);
    let claim_of_class = |class: &str| json!({"spec": {"storageClassName": class}});
    let update = review(
        "v1",
        "PersistentVolumeClaim",
        &claim_of_class("a"),
        &claim_of_class("b"),
    );
    for (route, mut request, protections) in [
        ("/validate", delete_of_bound_claim(), 0),
        ("/mutate", update, 1),
    ] {
        request["request"]["dryRun"] = json!(true);
        let status = &guard.review(route, &request)["status"];
        assert_eq!(status["code"], 403);
        assert_eq!(status["reason"], "Forbidden");
        assert_eq!(
            guard.count("gitops_guard_data_protections_total"),
            protections
        );
    }
}

#[test]
fn with_no_cluster_it_says_that_it_has_no_trash_and_holds_no_release() {
    let guard = Guard::start("trash: {enabled: true}", &[]);
    let volume = |phase: &str| {
        let claim = json!({"namespace": "shop", "name": "db", "uid": "c"});
        let spec = json!({"persistentVolumeReclaimPolicy": "Delete", "claimRef": claim});
        json!({"metadata": {"name": "a"}, "spec": spec, "status": {"phase": phase}})
    };
    let mut release = review(
        "v1",
        "PersistentVolume",
        &volume("Bound"),
        &volume("Released"),
    );
    release["request"]["subResource"] = json!("status");
    let times_logged = |text: &str| guard.process.log().matches(text).count();

    assert_eq!(guard.review("/validate", &release)["allowed"], true);
    let changed = "{mode: strip, trash: {enabled: true}}";
    save(guard.folder.path(), "config.yaml", &changed);
    eventually("it reloads", || {
        times_logged("reloaded the configuration") == 1
    });
    assert_eq!(guard.review("/validate", &release)["allowed"], true);
    assert_eq!(times_logged("serving without the trash"), 2);
}

#[test]
fn a_delete_that_loses_nothing_leaves_no_trace() {
    let guard = Guard::start(PROTECT, &[]);
    let object = json!({"metadata": {"namespace": "default", "name": "a", "uid": "u"}});
    for delete in [
        delete_of("v1", "ConfigMap", &object),
        delete_of("apps/v1", "Deployment", &object),
        delete_of("example.com/v1", "Widget", &object),
        delete_of("aggregated.example.com/v1", "Widget", &Value::Null),
    ] {
        let answer = guard.review("/validate", &delete);
        assert_eq!(answer, json!({"uid": "1", "allowed": true}), "{delete}");
    }
    assert!(!guard.metrics().contains("gitops_guard_findings_total"));
    assert_eq!(lines_about_reviews(&guard), Vec::<Value>::new());
}

#[test]
fn a_request_that_might_destroy_data_is_refused_if_its_object_makes_no_sense() {
    let guard = Guard::start(PROTECT, &[]);
    let released = json!({"status": {"phase": "Released"}});
    let mut release = review("v1", "PersistentVolume", &json!("text"), &released);
    release["request"]["subResource"] = json!("status");
    let requests = [
        delete_of("v1", "PersistentVolumeClaim", &Value::Null),
        delete_of("v1", "PersistentVolumeClaim", &json!({"spec": [1]})),
        delete_of("v1", "Namespace", &json!("text")),
        delete_of("example.com/v1", "Widget", &json!([])),
        review("v1", "PersistentVolume", &released, &Value::Null),
        release,
    ];
    for request in &requests {
        for route in ["/validate", "/protect"] {
            let answer = guard.review(route, request);
            assert_eq!(answer["allowed"], false, "{request}");
            assert_eq!(answer["status"]["code"], 500);
            assert_eq!(answer["status"]["reason"], "InternalError");
        }
    }
    let lines = lines_about_reviews(&guard);
    assert_eq!(lines.len(), requests.len());
    assert_eq!(
        lines[0]["message"],
        "refused a request that could not be judged"
    );
    assert_eq!(lines[0]["error"], "the old object is not a JSON object");
}

#[test]
fn a_delete_that_cannot_be_read_is_left_to_the_failure_policy() {
    let guard = Guard::start(PROTECT, &[]);
    let without = |field: &str| {
        let mut delete = delete_of_bound_claim();
        delete["request"][field].take();
        delete.to_string()
    };
    let with_options = |options: String| {
        let mut delete = delete_of_bound_claim();
        delete["request"]["options"] = json!("OPTIONS");
        delete.to_string().replace("\"OPTIONS\"", &options)
    };
    let cut_short = delete_of_bound_claim().to_string()[..100].to_owned();
    let too_deep = with_options("[".repeat(11_000) + &"]".repeat(11_000));
    let too_many_values = with_options(format!("[{}1]", "1,".repeat(2_000_000)));
    let too_large = with_options(format!("\"{}\"", "a".repeat(32 << 20)));
    for (body, code, cause) in [
        (without("uid"), 400, "has no request.uid"),
        (without("kind"), 400, "has no request.kind"),
        (without("operation"), 400, "has no request.operation"),
        (cut_short, 400, "malformed JSON"),
        (too_deep, 400, "deeper than 10,000 levels"),
        (too_many_values, 413, "more than 2,000,000 keys and values"),
        (too_large, 413, "larger than 32 MiB"),
    ] {
        let reply = guard.send("/protect", body);
        assert_eq!(reply.code, code, "{cause}");
        assert_has(&reply.body, &[cause]);
    }
}

#[test]
fn names_and_values_stay_text_and_secrets_stay_hidden() {
    let guard = Guard::start("mode: strip", &[]);
    let hostile = "a\n\t\"}{\u{1b}[2J/~0\u{2028}";
    let frozen = |value: &str| json!({"immutable": true, "data": {hostile: value}});
    let mut change = review("v1", "ConfigMap", &frozen(hostile), &frozen("b"));
    change["request"]["name"] = json!(hostile);
    change["request"]["options"] = json!({"fieldManager": hostile});
    let answer = guard.review("/mutate", &change);
    let patch: json_patch::Patch = serde_json::from_slice(
        &BASE64_STANDARD
            .decode(answer["patch"].as_str().unwrap())
            .unwrap(),
    )
    .unwrap();
    let mut patched = frozen("b");
    json_patch::patch(&mut patched, &patch).unwrap();
    assert_eq!(patched, frozen(hostile));
    assert!(
        !answer["warnings"][0]
            .as_str()
            .unwrap()
            .contains(|c: char| c.is_control() || c == '\u{2028}')
    );

    let denial = guard.review(
        "/mutate",
        &review(
            "v1",
            "Secret",
            &frozen("b2xkc2VjcmV0"),
            &frozen("bmV3c2VjcmV0"),
        ),
    );
    assert_eq!(
        (
            &denial["status"]["code"],
            &denial["status"]["details"]["causes"][0]["reason"]
        ),
        (&json!(422), &json!("FieldValueInvalid"))
    );
    eventually("both are logged", || {
        guard
            .log_lines()
            .iter()
            .filter(|line| line["rule"] == "immutable-field")
            .count()
            == 2
    });
    let metrics = guard.metrics();
    assert!(
        !format!("{denial}{}{metrics}", guard.process.log()).contains("c2VjcmV0")
            && !metrics.contains("2J")
    );
}

#[test]
fn start_up_errors_name_the_flag_and_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    let authority = Authority::new();
    authority.certify(&folder.path().join("a"), "a");
    authority.certify(&folder.path().join("b"), "b");
    authority.issue_until(
        &folder.path().join("old"),
        "a",
        SystemTime::now() - Duration::from_hours(1),
    );
    save(folder.path(), "bad.yaml", &"\nmode: repiar");
    save(
        folder.path(),
        "kubeconfig",
        &"users: [{user: {token: hunter2",
    );
    for (flags, parts) in [
        (
            "--config bad.yaml",
            &["--config bad.yaml", "line 2", "`repair`, `strip`"][..],
        ),
        (
            "--tls-cert a/tls.crt --tls-key b/tls.key",
            &[
                "--tls-cert a/tls.crt with --tls-key b/tls.key",
                "does not belong",
            ],
        ),
        (
            "--tls-cert old/tls.crt --tls-key old/tls.key",
            &["--tls-cert old/tls.crt", "expired"],
        ),
        (
            "--tls-cert a/tls.crt --tls-key none",
            &["cannot read --tls-key none"],
        ),
        (
            "--tls-cert a/tls.crt --tls-key a/tls.crt",
            &["--tls-key a/tls.crt", "no usable"],
        ),
        (
            "--client-ca bad.yaml",
            &["--client-ca bad.yaml holds no CA certificate"],
        ),
        ("--ca-secret a/b --tls-name a", &["need a cluster"]),
        (
            "--kubeconfig kubeconfig",
            &["--kubeconfig kubeconfig", "not a valid kubeconfig"],
        ),
    ] {
        let addresses = [
            "serve",
            "--listen=127.0.0.1:0",
            "--metrics-listen=127.0.0.1:0",
        ];
        let error = run(
            program()
                .current_dir(folder.path())
                .args(addresses)
                .args(flags.split(' ')),
            "",
        )
        .exits(2)
        .stderr;
        assert_has(&error, parts);
        assert!(!error.contains("hunter2"));
    }
}

#[test]
fn the_configuration_follows_a_symlink_swap_and_survives_a_bad_edit() {
    let guard = Guard::start("", &[]);
    let swap = |name: &str, text: &str| {
        let folder = guard.folder.path();
        save(folder, name, &text);
        symlink(name, folder.join("link")).unwrap();
        std::fs::rename(folder.join("link"), folder.join("config.yaml")).unwrap();
    };
    let is_rejected = || guard.review("/mutate", &good_review())["status"]["code"] == 403;
    swap("first", "mode: reject");
    eventually("the new mode holds", is_rejected);
    swap("second", "mode: [");
    eventually("the bad edit shows", || {
        guard.count("gitops_guard_config_valid") == 0 && guard.process.log().contains("line 1")
    });
    assert!(is_rejected());
    swap("third", "mode: audit");
    eventually("it recovers", || {
        guard.count("gitops_guard_config_valid") == 1 && !is_rejected()
    });
}

#[test]
fn a_configuration_that_is_emptied_keeps_the_last_good_policy() {
    let guard = Guard::start("mode: reject", &[]);
    let is_rejected = || guard.review("/mutate", &good_review())["status"]["code"] == 403;
    let refusals = || guard.process.log().matches("it has been emptied").count();
    for (earlier, blank) in ["", "\u{feff}# mode: reject\r\n---\r\n"]
        .into_iter()
        .enumerate()
    {
        save(guard.folder.path(), "config.yaml", &blank);
        eventually("the empty file is refused", || refusals() > earlier);
        assert!(is_rejected() && guard.count("gitops_guard_config_valid") == 0);
    }
    save(guard.folder.path(), "config.yaml", &"{}");
    eventually("the defaults hold", || {
        guard.count("gitops_guard_config_valid") == 1 && !is_rejected()
    });
}

#[test]
fn certificates_reload_and_the_last_good_pair_is_kept() {
    let guard = Guard::start("", &[]);
    let next = Authority::new();
    let is_trusted = || {
        next.client()
            .post(format!("{}/mutate", guard.url))
            .send(good_review())
            .is_ok()
    };
    save(
        guard.folder.path(),
        "tls.key",
        &rcgen::KeyPair::generate().unwrap().serialize_pem(),
    );
    eventually("the mismatch shows", || {
        guard.count("gitops_guard_errors_total{reason=\"certificate\"") == 1
    });
    assert!(curl(&guard, &[]).ok().contains("JSONPatch") && !is_trusted());
    next.certify(guard.folder.path(), "127.0.0.1");
    eventually("the new pair is served", is_trusted);
}

#[test]
fn client_certificates_can_be_demanded() {
    let folder = tempfile::tempdir().unwrap();
    let files = Authority::new().certify(folder.path(), "apiserver");
    let certificate = files.certificate.to_str().unwrap();
    let key = files.key.to_str().unwrap();
    let guard = Guard::start(
        "",
        &[
            "--client-ca",
            folder.path().join("ca.crt").to_str().unwrap(),
        ],
    );
    assert_has(
        &curl(&guard, &["--cert", certificate, "--key", key]).ok(),
        &["JSONPatch"],
    );
    assert_eq!(curl(&guard, &[]).stdout, "");
    eventually("the refusal is logged", || {
        guard.process.log().contains("peer sent no certificates")
    });
}

/// The `Connection` header of the answer to a review, which must succeed.
fn connection_header(guard: &Guard) -> Option<String> {
    let request = guard.client.post(format!("{}/mutate", guard.url));
    let response = request.send(good_review()).unwrap();
    assert_eq!(response.status(), 200);
    let header = response.headers().get("connection")?;
    Some(header.to_str().unwrap().to_owned())
}

#[test]
fn after_sigterm_it_turns_unready_and_asks_clients_to_reconnect() {
    let mut guard = Guard::start("", &["--shutdown-delay=4s"]);
    assert_eq!(connection_header(&guard), None);
    guard.process.terminate();
    eventually("it is unready", || guard.get("/readyz").code == 503);
    assert_eq!(guard.get("/readyz").body, "shutting down\n");
    assert_eq!(connection_header(&guard).as_deref(), Some("close"));
    assert_eq!(guard.get("/healthz").code, 200);
    assert!(guard.process.await_exit().success());
}
